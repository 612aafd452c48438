-- The operation prune. Its driver is src/operations/prune/driver.c.

CREATE FUNCTION curate_internal.drive_prune(
    job curate_internal.job, query text, by_span boolean, nlosses bigint, stored bytea,
    OUT state bytea, OUT threshold float8, OUT per_token boolean, OUT ranked bigint,
    OUT kept bigint, OUT uncounted bigint, OUT tokens_in bigint, OUT tokens_out bigint)
    AS 'MODULE_PATHNAME', 'curate_drive_prune'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.drive_prune(curate_internal.job, text, boolean, bigint, bytea)
    IS 'ranks the losses, and applies the rule';

CREATE FUNCTION curate_internal.prune_describe(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    low numeric := (job.options ->> 'low_quantile')::numeric;
    reference text := job.options ->> 'reference_run';
    by_span boolean;
BEGIN
    IF low IS NOT NULL AND coalesce(job.options ->> 'quantile', job.options ->> 'capacity') IS NULL
    THEN
        job.options := job.options || '{"quantile": 1}';
    END IF;
    PERFORM CASE curate_internal.one_of(job, '{quantile, capacity}')
                WHEN 'capacity' THEN curate_internal.positive(job, 'capacity', 1e18) END,
            curate_internal.positive(job, 'last_steps', NULL),
            curate_internal.choice(job, 'method', '{flatten, head}'),
            curate_internal.choice(job, 'rank_by', '{auto, sum, per_token}'),
            curate_internal.choice(job, 'unscored', '{keep, drop}'),
            curate_internal.option(job, 'min_probability'), curate_internal.option(job, 'seed');

    IF low NOT BETWEEN 0 AND least((job.options ->> 'quantile')::numeric, 1) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('low_quantile must be between 0 and %s, not %s',
                             least((job.options ->> 'quantile')::numeric, 1), low);
    ELSIF reference IS NOT NULL AND job.options ->> 'method' <> 'head' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'reference_run needs the method "head"',
            DETAIL = 'A difference of losses can be negative, so it gives no chance of keeping.',
            HINT = 'Add method => ''head''.';
    ELSIF reference = job.options ->> 'run' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('reference_run must be another run than "%s"', reference);
    END IF;
    PERFORM curate_internal.check_losses(job);

    IF job.only_new THEN
        EXECUTE format('SELECT EXISTS (%s AND span IS NOT NULL)', curate_internal.chosen_losses(job))
        INTO by_span;
        IF by_span <> curate_internal.has_column(job.old_decisions, 'masked_spans') THEN
            job.full_because := 'its losses have changed between whole rows and spans';
        END IF;
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.prune_describe(curate_internal.job) IS
    'checks the options of prune';

CREATE FUNCTION curate_internal.prune_rows(job curate_internal.job) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    corpus text;
BEGIN
    -- The driver would take two rows of one key for one row with more losses.
    IF NOT job.only_new AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_index i
        JOIN pg_catalog.pg_class c ON c.oid = i.indrelid
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
        WHERE c.oid = job.base AND a.attname = job.id_column
          AND (c.relkind = 'p' OR NOT c.relhassubclass)
          AND i.indisunique AND i.indisvalid AND i.indimmediate
          AND i.indnkeyatts = 1 AND i.indpred IS NULL)
    THEN
        PERFORM curate_internal.check_unique(curate_internal.work_table(job, 'keys', format(
            'SELECT %I AS id FROM (%s) s', job.id_column, curate_internal.metadata(job))), 'id');
    END IF;
    -- Where tokens were not recorded, bytes are good enough to tell that lengths are unequal.
    corpus := curate_internal.scan(job, ARRAY['grp', job.grp,
                                              'text_hash', format('curate.text_hash(%s)', job.text),
                                              'bytes', format('octet_length(%s)', job.text)]);
    -- An order fences a scan as well as an offset does, and the key's index can supply it.
    RETURN CASE WHEN job.remote THEN corpus
                ELSE regexp_replace(corpus, ' OFFSET 0$', ' ORDER BY id') END;
END
$$;
COMMENT ON FUNCTION curate_internal.prune_rows(curate_internal.job) IS
    'a query for what prune needs to know of each row';

CREATE FUNCTION curate_internal.prune_query(
    job curate_internal.job, corpus text, losses text, by_span boolean)
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT s.id, s.grp, s.text_hash,
                l.text_hash IS NOT NULL AND l.text_hash IS DISTINCT FROM s.text_hash,
                lower(l.span), upper(l.span), l.step, l.loss, l.tokens, s.bytes, %s
         FROM (%s) s LEFT JOIN (%s) l ON %s = s.id
         ORDER BY %s',
        coalesce('l.run = ' || quote_literal(job.options ->> 'reference_run'), 'false'), corpus,
        concat_ws(' UNION ALL ', losses || kind, curate_internal.reference_losses(job) || kind),
        curate_internal.loss_key(job),
        concat_ws(', ', CASE WHEN job.options ->> 'group_by' IS NOT NULL THEN 's.grp' END,
                  CASE WHEN job.options ->> 'capacity' IS NOT NULL THEN 's.text_hash' END, 's.id'))
    FROM concat(' AND span IS ', CASE WHEN by_span THEN 'NOT ' END, 'NULL') AS kind
$$;
COMMENT ON FUNCTION curate_internal.prune_query(curate_internal.job, text, text, boolean) IS
    'a query for each row with its losses, in the order that the driver needs';

CREATE FUNCTION curate_internal.old_totals(
    job curate_internal.job, by_span boolean, OUT ranked bigint, OUT kept bigint,
    OUT uncounted bigint, OUT tokens_in bigint, OUT tokens_out bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT 0, 0, 0, 0, 0 INTO ranked, kept, uncounted, tokens_in, tokens_out;
    IF job.only_new THEN
        EXECUTE format(
            $sql$SELECT count(*), count(*) FILTER (WHERE f.reason = 'kept'),
                        count(*) - count(f.tokens), coalesce(sum(f.tokens), 0),
                        coalesce(sum(f.tokens) FILTER (WHERE f.reason = 'kept'), 0)
                 FROM %s %s$sql$, job.old_decisions,
            CASE WHEN by_span THEN 'd, curate_internal.unpack_facts(d.facts, NULL) f'
                 ELSE 'f WHERE f.score IS NOT NULL' END)
        INTO ranked, kept, uncounted, tokens_in, tokens_out;
    END IF;
END
$$;
COMMENT ON FUNCTION curate_internal.old_totals(curate_internal.job, boolean) IS
    'what drive_prune counts, for the decisions that only_new leaves as they are';

CREATE FUNCTION curate_internal.prune_judge(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses text := curate_internal.losses_of_one_run(job);
    corpus text := curate_internal.prune_rows(job);
    steps bigint[] := curate_internal.latest_steps(job, losses);
    nlosses bigint;
    nspans bigint;
    by_span boolean;
    judged record;
    earlier record;
BEGIN
    -- An earlier step matters only to a row that the latest ones miss.
    IF steps IS NOT NULL THEN
        corpus := format('TABLE %s', curate_internal.work_table(job, 'rows', corpus));
        IF curate_internal.scores_every_row(job, corpus, losses, steps) THEN
            losses := format('%s AND step >= %s', losses, steps[cardinality(steps)]);
        END IF;
    END IF;

    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'counts', format(
        'SELECT count(*) AS losses, count(span) AS spans FROM (%s) l', losses)))
    INTO nlosses, nspans;
    by_span := CASE WHEN job.only_new
                    THEN curate_internal.has_column(job.old_decisions, 'masked_spans')
                    ELSE nspans > 0 END;
    IF by_span AND nspans < nlosses THEN
        RAISE NOTICE 'ranking the losses of spans, and ignoring % of whole rows', nlosses - nspans;
    END IF;

    judged := curate_internal.drive_prune(
        job, curate_internal.prune_query(job, corpus, losses, by_span), by_span,
        CASE WHEN job.only_new THEN 0 WHEN by_span THEN nspans ELSE nlosses END,
        CASE WHEN job.only_new THEN job.state ELSE '' END);
    earlier := curate_internal.old_totals(job, by_span);

    job.state := judged.state;
    job.summary := jsonb_build_object(
        'threshold', judged.threshold,
        'ranked_by', CASE WHEN judged.per_token THEN 'per_token' ELSE 'sum' END);
    IF judged.uncounted + earlier.uncounted = 0 THEN
        job.summary := job.summary || jsonb_build_object(
            'tokens_in', judged.tokens_in + earlier.tokens_in,
            'tokens_out', judged.tokens_out + earlier.tokens_out);
    END IF;
    IF by_span THEN
        job.summary := job.summary || jsonb_build_object(
            'spans_in', judged.ranked + earlier.ranked, 'spans_out', judged.kept + earlier.kept);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.prune_judge(curate_internal.job) IS
    'makes the decisions of prune';

CREATE FUNCTION curate.prune(
    corpus regclass,
    losses regclass,
    output text,
    quantile numeric DEFAULT NULL,
    capacity numeric DEFAULT NULL,
    run text DEFAULT NULL,
    step bigint DEFAULT NULL,
    last_steps integer DEFAULT 1,
    method text DEFAULT 'flatten',
    min_probability numeric DEFAULT 0.25,
    rank_by text DEFAULT 'auto',
    unscored text DEFAULT 'keep',
    group_by text DEFAULT NULL,
    seed bigint DEFAULT 0,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    low_quantile numeric DEFAULT NULL,
    reference_run text DEFAULT NULL,
    first_step bigint DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'prune', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'losses', curate_internal.qualified(losses), 'quantile', quantile, 'capacity', capacity,
            'run', run, 'step', step, 'last_steps', last_steps, 'method', method,
            'min_probability', min_probability, 'rank_by', rank_by, 'unscored', unscored,
            'group_by', group_by, 'seed', seed, 'id_column', id_column,
            'text_column', text_column, 'low_quantile', low_quantile,
            'reference_run', reference_run, 'first_step', first_step));
COMMENT ON FUNCTION curate.prune(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean, numeric, text, bigint) IS
    'drops the highest losses, and thins the lowest';
