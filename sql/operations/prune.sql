-- The operation prune. Its driver is src/ops/prune.c.

CREATE FUNCTION curate_internal.drive_prune(
    job curate_internal.job, query text, by_span boolean, by_capacity boolean, amount numeric,
    last_steps integer, method text, min_probability float8, per_token boolean,
    keep_unscored boolean, seed bigint)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_prune'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.drive_prune(
    curate_internal.job, text, boolean, boolean, numeric, integer, text, float8,
    boolean, boolean, bigint) IS
    'ranks the losses, and applies the rule';

CREATE FUNCTION curate_internal.chosen_losses(job curate_internal.job, OUT query text, OUT by_span boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses regclass := curate_internal.option(job, 'losses')::regclass;
    run text := job.options ->> 'run';
    step bigint := (job.options ->> 'step')::bigint;
    all_losses bigint;
    span_losses bigint;
    first_run text;
    last_run text;
BEGIN
    PERFORM curate_internal.check_column(losses, 'id', CASE
        WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype) THEN '{text, varchar}'
        WHEN c.base_type = 'uuid'::regtype THEN '{uuid}'
        ELSE '{bigint, integer, smallint}' END::regtype[])
    FROM curate_internal.columns(job.corpus) c WHERE c.name = job.id_column;
    PERFORM curate_internal.check_column(losses, 'loss',
                                 '{float8, real, numeric, bigint, integer, smallint}');
    PERFORM curate_internal.check_column(losses, needed.name, NULL)
    FROM (VALUES ('run', run IS NOT NULL), ('step', step IS NOT NULL),
                 ('tokens', job.options ->> 'rank_by' = 'per_token')) needed (name, used)
    WHERE needed.used;

    -- Any relation with id and loss will do, so the other columns may be absent.
    SELECT format('SELECT * FROM (SELECT l.id, l.loss::float8, %s FROM %s l) l WHERE true%s%s',
                  string_agg(format('%s::%s AS %I', coalesce('l.' || c.name, 'NULL'),
                                    o.type, o.name), ', '),
                  losses, ' AND run = ' || quote_literal(run), ' AND step <= ' || step)
    INTO query
    FROM (VALUES ('run', 'text'), ('step', 'bigint'), ('span', 'int4range'), ('tokens', 'integer'),
                 ('text_hash', 'uuid')) o (name, type)
    LEFT JOIN curate_internal.columns(losses) c USING (name);

    EXECUTE format('SELECT count(*), count(span), min(run COLLATE "C"), max(run COLLATE "C")
                    FROM (%s) l', query)
    INTO all_losses, span_losses, first_run, last_run;
    IF first_run <> last_run THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s holds the losses of several runs', losses),
            DETAIL = format('Two of them are "%s" and "%s".', first_run, last_run),
            HINT = 'Choose one with the option run.';
    ELSIF all_losses = 0 AND run IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no losses of run "%s"%s', losses, run, ' up to step ' || step);
    END IF;

    by_span := span_losses > 0;
    IF by_span THEN
        query := query || ' AND span IS NOT NULL';
    END IF;
    IF by_span AND span_losses < all_losses THEN
        RAISE NOTICE USING
            MESSAGE = format('ranking the losses of spans, and ignoring %s of whole rows',
                             all_losses - span_losses);
    END IF;
END
$$;
COMMENT ON FUNCTION curate_internal.chosen_losses(curate_internal.job) IS
    'a query for the losses that prune is to use';

CREATE FUNCTION curate_internal.prune_query(job curate_internal.job, losses text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The driver would take two rows of one key for one row with more losses.
    IF NOT EXISTS (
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

    -- Text keys join in the corpus's collation, whatever the losses have.
    -- Where tokens were not recorded, bytes are good enough for the warning about unequal lengths.
    RETURN format(
        'SELECT s.id, s.grp, s.text_hash,
                l.text_hash IS NOT NULL AND l.text_hash IS DISTINCT FROM s.text_hash,
                lower(l.span), upper(l.span), l.step, l.loss, %s
         FROM (%2$s) s LEFT JOIN (%3$s) l ON l.id%5$s = s.id
         ORDER BY %4$s',
        CASE job.options ->> 'rank_by'
            WHEN 'sum' THEN 'coalesce(l.tokens, s.bytes)' ELSE 'l.tokens' END,
        curate_internal.scan(job, ARRAY['grp', job.grp,
                                        'text_hash', format('curate.text_hash(%s)', job.text),
                                        'bytes', format('octet_length(%s)', job.text)]),
        losses,
        concat_ws(', ', CASE WHEN job.options ->> 'group_by' IS NOT NULL THEN 's.grp' END,
                  CASE WHEN job.options ->> 'capacity' IS NOT NULL THEN 's.text_hash' END,
                  's.id'),
        '::text' || substring(curate_internal.check_key(job.corpus, job.id_column) FROM ' COLLATE .*'));
END
$$;
COMMENT ON FUNCTION curate_internal.prune_query(curate_internal.job, text) IS
    'a query for each row with its losses, in the order that the driver needs';

CREATE FUNCTION curate_internal.prune_describe(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM CASE curate_internal.one_of(job, '{quantile, capacity}')
                WHEN 'capacity' THEN curate_internal.positive(job, 'capacity', 1e18) END,
            curate_internal.positive(job, 'last_steps', NULL),
            curate_internal.choice(job, 'method', '{flatten, head}'),
            curate_internal.choice(job, 'rank_by', '{sum, per_token}'),
            curate_internal.choice(job, 'unscored', '{keep, drop}'),
            curate_internal.option(job, 'min_probability'), curate_internal.option(job, 'seed');
    job.full_because := 'prune ranks all losses together';
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.prune_describe(curate_internal.job) IS
    'checks the options of prune';

CREATE FUNCTION curate_internal.prune_judge(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT jsonb_build_object('threshold', curate_internal.drive_prune(
               job, curate_internal.prune_query(job, l.query), l.by_span,
               job.options ->> 'capacity' IS NOT NULL,
               coalesce(job.options ->> 'capacity', job.options ->> 'quantile')::numeric,
               (job.options ->> 'last_steps')::integer, job.options ->> 'method',
               (job.options ->> 'min_probability')::float8, job.options ->> 'rank_by' = 'per_token',
               job.options ->> 'unscored' = 'keep', (job.options ->> 'seed')::bigint))
    INTO job.summary FROM curate_internal.chosen_losses(job) l;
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
    rank_by text DEFAULT 'sum',
    unscored text DEFAULT 'keep',
    group_by text DEFAULT NULL,
    seed bigint DEFAULT 0,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'prune', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'losses', curate_internal.qualified(losses), 'quantile', quantile, 'capacity', capacity,
            'run', run, 'step', step, 'last_steps', last_steps, 'method', method,
            'min_probability', min_probability, 'rank_by', rank_by, 'unscored', unscored,
            'group_by', group_by, 'seed', seed, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.prune(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean) IS
    'drops the highest losses, and thins the lowest';

