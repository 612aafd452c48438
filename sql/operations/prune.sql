-- The operation prune. Its driver is src/operations/prune/driver.c.

-- Ranks the losses, and applies the rule.
CREATE FUNCTION curate_internal.drive_prune(
    job curate_internal.job, query text, by_span boolean, nlosses bigint, stored bytea,
    destination text, OUT decisions regclass,
    OUT state bytea, OUT threshold float8, OUT per_token boolean, OUT ranked bigint,
    OUT kept bigint, OUT uncounted bigint, OUT tokens_in bigint, OUT tokens_out bigint)
    AS 'MODULE_PATHNAME', 'curate_judge_losses'
    LANGUAGE c STRICT;

-- Did the output that is being refreshed judge spans?
CREATE FUNCTION curate_internal.masked_before(job curate_internal.job) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (curate_internal.find_effect((job).old.effects, 'masks_spans')).kind IS NOT NULL;

CREATE FUNCTION curate_internal.prune_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    low numeric := (job.options ->> 'low_quantile')::numeric;
    reference text := job.options ->> 'reference_run';
    by_span boolean;
    description curate_internal.description;
BEGIN
    IF low IS NOT NULL AND coalesce(job.options ->> 'quantile', job.options ->> 'capacity') IS NULL
    THEN
        job.options := job.options || '{"quantile": 1}';
        description.options := job.options;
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

    description.retry_reasons := '{unscored, stale}';
    IF job.options ->> 'capacity' IS NOT NULL THEN
        description.full_because := 'its capacity is a fixed number of facts';
    ELSIF job.only_new THEN
        by_span := curate_internal.evaluate(
            format('SELECT EXISTS (%s AND span IS NOT NULL)', curate_internal.chosen_losses(job)), true);
        IF by_span <> curate_internal.masked_before(job) THEN
            description.full_because := 'its losses have changed between whole rows and spans';
        END IF;
    END IF;
    RETURN description;
END
$$;

-- What drive_prune counts, for the decisions that only_new leaves as they are.
CREATE FUNCTION curate_internal.old_totals(
    job curate_internal.job, by_span boolean, OUT ranked bigint, OUT kept bigint,
    OUT uncounted bigint, OUT tokens_in bigint, OUT tokens_out bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT 0, 0, 0, 0, 0 INTO ranked, kept, uncounted, tokens_in, tokens_out;
    IF job.settled IS NOT NULL THEN
        EXECUTE format(
            $sql$SELECT count(*), count(*) FILTER (WHERE f.reason = 'kept'),
                        count(*) - count(f.tokens), coalesce(sum(f.tokens), 0),
                        coalesce(sum(f.tokens) FILTER (WHERE f.reason = 'kept'), 0)
                 FROM %s %s$sql$, job.settled,
            CASE WHEN by_span THEN 'd, curate_internal.unpack_facts(d.facts, NULL) f'
                 ELSE 'f WHERE f.score IS NOT NULL' END)
        INTO ranked, kept, uncounted, tokens_in, tokens_out;
    END IF;
END
$$;

-- The cuts are found in the pass that judges, so that the corpus is read once. Stored ones stay.
CREATE FUNCTION curate_internal.prune_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    run text := curate_internal.only_run(job);
    losses text := concat(curate_internal.chosen_losses(job), ' AND run = ' || quote_literal(run));
    by_text boolean := job.options ->> 'capacity' IS NOT NULL;
    corpus text := curate_internal.rows_to_rank(job, by_text);
    steps bigint[] := curate_internal.latest_steps(job, losses);
    first_step bigint := (job.options ->> 'first_step')::bigint;
    last_step bigint;
    nlosses bigint;
    nspans bigint;
    by_span boolean;
    judged record;
    earlier record;
BEGIN
    -- An earlier step matters only to a row that the latest ones miss.
    IF steps IS NOT NULL THEN
        corpus := format('TABLE %s', curate_internal.work_table(corpus));
        IF curate_internal.scores_every_row(job, corpus, losses, steps) THEN
            first_step := steps[cardinality(steps)];
            losses := format('%s AND step >= %s', losses, first_step);
        END IF;
    END IF;

    SELECT counts[1], counts[2], counts[3] INTO nlosses, nspans, last_step
    FROM curate_internal.evaluate(format(
        'SELECT ARRAY[count(*), count(span), CASE count(step) WHEN count(*) THEN max(step) END] FROM (%s) l',
        losses), NULL::bigint[]) counts;
    by_span := CASE WHEN outcome.state IS NULL THEN nspans > 0 ELSE curate_internal.masked_before(job) END;
    outcome.inputs := curate_internal.losses_read(job, run, first_step, last_step);
    outcome.effects := ARRAY[CASE WHEN by_span THEN curate_internal.new_effect('masks_spans', '{masked_spans}')
                                  ELSE curate_internal.new_effect('drops_rows') END];
    IF by_span AND nspans < nlosses THEN
        RAISE NOTICE 'ranking the losses of spans, and ignoring % of whole rows', nlosses - nspans;
    END IF;

    job.options := job.options || jsonb_build_object(
        'seed', curate_internal.unused_seed(job, (job.options ->> 'seed')::bigint));
    judged := curate_internal.drive_prune(
        job, curate_internal.rows_with_losses(job, corpus, losses, by_span, by_text), by_span,
        CASE WHEN by_span THEN nspans ELSE nlosses END, coalesce(outcome.state, ''), destination);
    earlier := curate_internal.old_totals(job, by_span);

    outcome.decisions := judged.decisions;
    outcome.state := judged.state;
    outcome.summary := jsonb_build_object(
        'threshold', judged.threshold,
        'ranked_by', CASE WHEN judged.per_token THEN 'per_token' ELSE 'sum' END);
    IF judged.uncounted + earlier.uncounted = 0 THEN
        outcome.summary := outcome.summary || jsonb_build_object(
            'tokens_in', judged.tokens_in + earlier.tokens_in,
            'tokens_out', judged.tokens_out + earlier.tokens_out);
    END IF;
    IF by_span THEN
        outcome.summary := outcome.summary || jsonb_build_object(
            'spans_in', judged.ranked + earlier.ranked, 'spans_out', judged.kept + earlier.kept);
    END IF;
    RETURN outcome;
END
$$;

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
    first_step bigint DEFAULT NULL,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'prune', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'losses', curate_internal.qualified(losses), 'quantile', quantile, 'capacity', capacity,
            'run', run, 'step', step, 'last_steps', last_steps, 'method', method,
            'min_probability', min_probability, 'rank_by', rank_by, 'unscored', unscored,
            'group_by', group_by, 'seed', seed, 'low_quantile', low_quantile,
            'reference_run', reference_run, 'first_step', first_step));
COMMENT ON FUNCTION curate.prune(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean, numeric, text, bigint, text) IS
    'drops the highest losses, and thins the lowest';
