-- Which losses prune reads

CREATE FUNCTION curate_internal.chosen_losses(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(curate_internal.loss_rows((job.options ->> 'losses')::regclass),
                  ' AND run = ' || quote_literal(job.options ->> 'run'),
                  ' AND run <> ' || quote_literal(job.options ->> 'reference_run'),
                  ' AND step >= ' || (job.options ->> 'first_step')::bigint,
                  ' AND step <= ' || (job.options ->> 'step')::bigint)
$$;
COMMENT ON FUNCTION curate_internal.chosen_losses(curate_internal.job) IS
    'a query for the losses that the options of prune choose';

CREATE FUNCTION curate_internal.reference_losses(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.loss_rows((job.options ->> 'losses')::regclass)
           || ' AND run = ' || quote_literal(job.options ->> 'reference_run')
$$;
COMMENT ON FUNCTION curate_internal.reference_losses(curate_internal.job) IS
    'a query for the losses of the reference run, or NULL';

CREATE FUNCTION curate_internal.check_losses(job curate_internal.job) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses regclass := curate_internal.option(job, 'losses')::regclass;
    given jsonb := jsonb_strip_nulls(job.options);
BEGIN
    PERFORM curate_internal.check_column(losses, 'id', CASE
        WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype) THEN '{text, varchar}'
        WHEN c.base_type = 'uuid'::regtype THEN '{uuid}'
        ELSE '{bigint, integer, smallint}' END::regtype[])
    FROM curate_internal.columns(job.corpus) c WHERE c.name = job.id_column;
    PERFORM curate_internal.loss_rows(losses);
    PERFORM curate_internal.check_column(losses, needed.name, NULL)
    FROM (VALUES ('run', given ?| '{run, reference_run}'), ('step', given ?| '{first_step, step}'),
                 ('tokens', given ->> 'rank_by' = 'per_token')) needed (name, used)
    WHERE needed.used;
END
$$;
COMMENT ON FUNCTION curate_internal.check_losses(curate_internal.job) IS
    'refuses losses that lack a column which the options of prune need';

CREATE FUNCTION curate_internal.losses_of_one_run(job curate_internal.job) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses text := curate_internal.chosen_losses(job);
    given jsonb := jsonb_strip_nulls(job.options);
    first_run text;
    last_run text;
    has_losses boolean;
    has_reference boolean;
BEGIN
    -- An index on the run answers each of these without reading the losses.
    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'runs', format(
        'SELECT r.*, EXISTS (%s) AS has_losses, EXISTS (%s) AS has_reference FROM (%s) r',
        losses, coalesce(curate_internal.reference_losses(job), 'SELECT'),
        CASE WHEN given ? 'run'
                  OR NOT curate_internal.has_column((given ->> 'losses')::regclass, 'run')
             THEN 'SELECT NULL::text AS first_run, NULL::text AS last_run'
             ELSE format('SELECT min(run), max(run) FROM (%s) l', losses) END)))
    INTO first_run, last_run, has_losses, has_reference;

    IF first_run <> last_run THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s holds the losses of several runs', given ->> 'losses'),
            DETAIL = format('Two of them are "%s" and "%s".', first_run, last_run),
            HINT = 'Choose one with the option run.';
    ELSIF NOT has_reference THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no losses of run "%s"',
                             given ->> 'losses', given ->> 'reference_run');
    ELSIF NOT has_losses AND given ?| '{run, reference_run, first_step}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = concat(given ->> 'losses', ' has no losses',
                             ' of run "' || (given ->> 'run') || '"',
                             ' beside those of "' || (given ->> 'reference_run') || '"',
                             ' from step ' || (given ->> 'first_step'),
                             ' up to step ' || (given ->> 'step'));
    END IF;
    -- Naming the run lets that index find its steps too.
    RETURN concat(losses, (
        SELECT ' AND run = ' || quote_literal(first_run) FROM pg_catalog.pg_attribute a
        WHERE a.attrelid = (given ->> 'losses')::regclass AND a.attname = 'run' AND a.attnotnull));
END
$$;
COMMENT ON FUNCTION curate_internal.losses_of_one_run(curate_internal.job) IS
    'a query for the losses that prune is to use, which must be those of one run';

CREATE FUNCTION curate_internal.latest_steps(job curate_internal.job, losses text) RETURNS bigint[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation regclass := (job.options ->> 'losses')::regclass;
    wanted integer := (job.options ->> 'last_steps')::integer;
    steps bigint[];
    has_spans boolean;
BEGIN
    -- Without an index, finding the steps would cost as much as reading them.
    IF NOT (curate_internal.has_column(relation, 'step')
            AND (SELECT c.relhasindex FROM pg_catalog.pg_class c WHERE c.oid = relation))
    THEN
        RETURN NULL;
    END IF;
    EXECUTE format('SELECT array_agg(step ORDER BY step DESC) FROM %s',
                   curate_internal.work_table(job, 'steps', format(
        'WITH RECURSIVE steps (step) AS (
             SELECT max(step) FROM (%1$s) l
             UNION ALL
             SELECT (SELECT max(step) FROM (%1$s AND step < s.step) l)
             FROM steps s WHERE s.step IS NOT NULL)
         SELECT step FROM steps WHERE step IS NOT NULL LIMIT %2$s', losses, wanted + 1::bigint)))
    INTO steps;
    IF coalesce(cardinality(steps), 0) <= wanted THEN
        RETURN NULL;
    END IF;
    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'has_spans', format(
        'SELECT EXISTS (%s AND step >= %s AND span IS NOT NULL)', losses, steps[wanted])))
    INTO has_spans;
    RETURN CASE WHEN NOT has_spans THEN steps[:wanted] END;
END
$$;
COMMENT ON FUNCTION curate_internal.latest_steps(curate_internal.job, text) IS
    'the latest last_steps steps if they score whole rows and there are earlier ones, or NULL';

-- Text keys join in the corpus's collation, whatever the losses have.
CREATE FUNCTION curate_internal.loss_key(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('l.id', '::text' || substring(curate_internal.check_key(job.corpus, job.id_column)
                                                FROM ' COLLATE .*'))
$$;
COMMENT ON FUNCTION curate_internal.loss_key(curate_internal.job) IS 'SQL for the key of a loss l';

CREATE FUNCTION curate_internal.scores_every_row(
    job curate_internal.job, corpus text, losses text, steps bigint[])
    RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    gaps bigint;
BEGIN
    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'gaps', format(
        'SELECT count(*) FROM (SELECT s.*, unnest(%L::bigint[]) AS step FROM (%s) s) s
         WHERE NOT EXISTS (SELECT FROM (%s AND step >= %s) l
                           WHERE %s = s.id AND l.step = s.step AND l.loss IS NOT NULL
                             AND (l.text_hash IS NULL OR l.text_hash = s.text_hash))',
        steps, corpus, losses, steps[cardinality(steps)], curate_internal.loss_key(job))))
    INTO gaps;
    RETURN gaps = 0;
END
$$;
COMMENT ON FUNCTION curate_internal.scores_every_row(curate_internal.job, text, text, bigint[]) IS
    'whether each of some steps has a loss for the present text of every row';
