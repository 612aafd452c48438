-- The operation prune. Its driver is src/ops/prune.c.

CREATE FUNCTION curate._drive_prune(
    job curate._job, query text, by_span boolean, by_capacity boolean, amount numeric,
    last_steps integer, method text, min_probability float8, per_token boolean,
    keep_unscored boolean, seed bigint)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_prune'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate._drive_prune(
    curate._job, text, boolean, boolean, numeric, integer, text, float8,
    boolean, boolean, bigint) IS
    'ranks the losses, and applies the rule';

CREATE FUNCTION curate._chosen_losses(job curate._job, OUT query text, OUT by_span boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses regclass := curate._option(job, 'losses')::regclass;
    run text := job.arguments ->> 'run';
    step bigint := (job.arguments ->> 'step')::bigint;
    all_losses bigint;
    span_losses bigint;
    first_run text;
    last_run text;
BEGIN
    PERFORM curate._check_column(losses, 'id', CASE
        WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype) THEN '{text, varchar}'
        WHEN c.base_type = 'uuid'::regtype THEN '{uuid}'
        ELSE '{bigint, integer, smallint}' END::regtype[])
    FROM curate._columns(job.corpus) c WHERE c.name = job.id_column;
    PERFORM curate._check_column(losses, 'loss',
                                 '{float8, real, numeric, bigint, integer, smallint}');
    PERFORM curate._check_column(losses, needed.name, NULL)
    FROM (VALUES ('run', run IS NOT NULL), ('step', step IS NOT NULL),
                 ('tokens', job.arguments ->> 'rank_by' = 'per_token')) needed (name, used)
    WHERE needed.used;

    -- Any relation with id and loss will do, so the other columns may be absent.
    SELECT format('SELECT * FROM (SELECT l.id, l.loss::float8, %s FROM %s l) l WHERE true%s%s',
                  string_agg(format('%s::%s AS %I', coalesce('l.' || c.name, 'NULL'),
                                    o.type, o.name), ', '),
                  losses, ' AND run = ' || quote_literal(run), ' AND step <= ' || step)
    INTO query
    FROM (VALUES ('run', 'text'), ('step', 'bigint'), ('span', 'int4range'), ('tokens', 'integer'),
                 ('text_hash', 'uuid')) o (name, type)
    LEFT JOIN curate._columns(losses) c USING (name);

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
COMMENT ON FUNCTION curate._chosen_losses(curate._job) IS
    'a query for the losses that prune is to use';

CREATE FUNCTION curate._prune_query(job curate._job, losses text) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The driver would take two rows of one key for one row with more losses.
    IF NOT EXISTS (
        SELECT FROM pg_catalog.pg_index i
        JOIN pg_catalog.pg_class c ON c.oid = i.indrelid
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
        WHERE c.oid = job.corpus AND a.attname = job.id_column
          AND (c.relkind = 'p' OR NOT c.relhassubclass)
          AND i.indisunique AND i.indisvalid AND i.indimmediate
          AND i.indnkeyatts = 1 AND i.indpred IS NULL)
    THEN
        PERFORM curate._check_unique(job.corpus, job.id_column);
    END IF;

    -- Text keys join in the corpus's collation, whatever the losses have.
    -- Where tokens were not recorded, bytes are good enough for the warning about unequal lengths.
    RETURN format(
        'SELECT s.id, s.grp, s.text_hash,
                l.text_hash IS NOT NULL AND l.text_hash IS DISTINCT FROM s.text_hash,
                lower(l.span), upper(l.span), l.step, l.loss, %s
         FROM (SELECT s.%2$I AS id, %3$s AS grp, curate.text_hash(s.%4$I::text),
                      octet_length(s.%4$I::text) AS bytes
               FROM %5$s s ORDER BY s.%2$I) s
         LEFT JOIN (%6$s) l ON l.id%8$s = s.id
         ORDER BY %7$s',
        CASE job.arguments ->> 'rank_by'
            WHEN 'sum' THEN 'coalesce(l.tokens, s.bytes)' ELSE 'l.tokens' END,
        job.id_column, curate._group_sql(job), job.text_column, job.corpus, losses,
        concat_ws(', ', CASE WHEN job.arguments ->> 'group_by' IS NOT NULL THEN 's.grp' END,
                  CASE WHEN job.arguments ->> 'capacity' IS NOT NULL THEN 's.text_hash' END,
                  's.id'),
        '::text' || substring(curate._check_key(job.corpus, job.id_column) FROM ' COLLATE .*'));
END
$$;
COMMENT ON FUNCTION curate._prune_query(curate._job, text) IS
    'a query for each row with its losses, in the order that the driver needs';

CREATE FUNCTION curate._prune(job curate._job) RETURNS float8
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_capacity boolean := curate._one_of(job, '{quantile, capacity}') = 'capacity';
    amount numeric := CASE WHEN by_capacity THEN curate._positive(job, 'capacity', 1e18)
                           ELSE curate._option(job, 'quantile')::numeric END;
    last_steps integer := curate._positive(job, 'last_steps', NULL)::integer;
    method text := curate._choice(job, 'method', '{flatten, head}');
    per_token boolean := curate._choice(job, 'rank_by', '{sum, per_token}') = 'per_token';
    keep_unscored boolean := curate._choice(job, 'unscored', '{keep, drop}') = 'keep';
BEGIN
    -- One statement, so the survey of the losses and the ranking share one snapshot.
    RETURN (SELECT curate._drive_prune(
                job, curate._prune_query(job, l.query), l.by_span, by_capacity, amount,
                last_steps, method,
                curate._option(job, 'min_probability')::float8, per_token, keep_unscored,
                curate._option(job, 'seed')::bigint)
            FROM curate._chosen_losses(job) l);
END
$$;
COMMENT ON FUNCTION curate._prune(curate._job) IS 'makes the decisions of prune';

