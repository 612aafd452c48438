-- Which losses prune and focus read

-- A query for the losses that the options choose.
CREATE FUNCTION curate_internal.chosen_losses(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(curate_internal.loss_rows((job.options ->> 'losses')::regclass),
                  ' AND run = ' || quote_literal(job.options ->> 'run'),
                  ' AND run <> ' || quote_literal(job.options ->> 'reference_run'),
                  ' AND step >= ' || (job.options ->> 'first_step')::bigint,
                  ' AND step <= ' || (job.options ->> 'step')::bigint)
$$;

-- A query for the losses of the reference run, or NULL.
CREATE FUNCTION curate_internal.reference_losses(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.loss_rows((job.options ->> 'losses')::regclass)
           || ' AND run = ' || quote_literal(job.options ->> 'reference_run')
$$;

-- Refuses losses that lack a column which the options need.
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

-- The run whose losses are to be used, or NULL if naming it could leave some out. An index on the run
-- answers each question without reading the losses.
CREATE FUNCTION curate_internal.only_run(job curate_internal.job) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses text := curate_internal.chosen_losses(job);
    given jsonb := jsonb_strip_nulls(job.options);
    runs text[] := CASE WHEN NOT given ? 'run' AND curate_internal.has_column((given ->> 'losses')::regclass, 'run')
                        THEN curate_internal.evaluate(
        format('SELECT ARRAY[min(run), max(run)] COLLATE "default" FROM (%s) l', losses), NULL::text[]) END;
    first_run text := runs[1];
    last_run text := runs[2];
    has_losses boolean := curate_internal.evaluate(format('SELECT EXISTS (%s)', losses), true);
    has_reference boolean := curate_internal.evaluate(
        format('SELECT EXISTS (%s)', coalesce(curate_internal.reference_losses(job), 'SELECT')), true);
BEGIN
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
    RETURN coalesce(given ->> 'run', (
        SELECT first_run FROM pg_catalog.pg_attribute a
        WHERE a.attrelid = (given ->> 'losses')::regclass AND a.attname = 'run' AND a.attnotnull));
END
$$;

-- The latest last_steps steps if they score whole rows and there are earlier ones, or NULL.
CREATE FUNCTION curate_internal.latest_steps(job curate_internal.job, losses text) RETURNS bigint[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation regclass := (job.options ->> 'losses')::regclass;
    wanted integer := (job.options ->> 'last_steps')::integer;
    steps bigint[];
    step bigint;
    has_spans boolean;
BEGIN
    -- Without an index, finding the steps would cost as much as reading them.
    IF NOT (curate_internal.has_column(relation, 'step')
            AND (SELECT c.relhasindex FROM pg_catalog.pg_class c WHERE c.oid = relation))
    THEN
        RETURN NULL;
    END IF;
    FOR n IN 0..wanted LOOP
        step := curate_internal.evaluate(
            format('SELECT max(step) FROM (%s%s) l', losses, ' AND step < ' || step), NULL::bigint);
        IF step IS NULL THEN
            RETURN NULL;
        END IF;
        steps := steps || step;
    END LOOP;
    has_spans := curate_internal.evaluate(format(
        'SELECT EXISTS (%s AND step >= %s AND span IS NOT NULL)', losses, steps[wanted]), true);
    RETURN CASE WHEN NOT has_spans THEN steps[:wanted] END;
END
$$;

-- SQL for the key of a loss l. Text keys join in the corpus's collation, whatever the losses have.
CREATE FUNCTION curate_internal.loss_key(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat('l.id', '::text' || substring(curate_internal.check_key(job.corpus, job.id_column)
                                                FROM ' COLLATE .*'))
$$;

-- Whether each of some steps has a loss for the present text of every row.
CREATE FUNCTION curate_internal.scores_every_row(
    job curate_internal.job, corpus text, losses text, steps bigint[])
    RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN 0 = curate_internal.evaluate(format(
        'SELECT count(*) FROM (SELECT s.*, unnest(%L::bigint[]) AS step FROM (%s) s) s
         WHERE NOT EXISTS (SELECT FROM (%s AND step >= %s) l
                           WHERE %s = s.id AND l.step = s.step AND l.loss IS NOT NULL
                             AND (l.text_hash IS NULL OR l.text_hash = s.text_hash))',
        steps, corpus, losses, steps[cardinality(steps)], curate_internal.loss_key(job)), 0::bigint);
END
$$;

-- The losses on which an output depends: some steps of a run, and all of the reference run.
CREATE FUNCTION curate_internal.losses_read(job curate_internal.job, run text, first_step bigint, last_step bigint)
    RETURNS curate_internal.input[]
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(curate_internal.new_input(
        losses,
        ARRAY(SELECT c.name FROM curate_internal.columns(losses) c
              WHERE c.name IN ('id', 'step', 'span', 'loss', 'tokens', 'text_hash', 'correct')
                AND (c.name <> 'correct' OR job.operation <> 'prune') ORDER BY c.name COLLATE "C"),
        jsonb_path_query_array(r.conditions, 'strict $[*] ? (@[2] != null)'), 'id'))
    FROM CAST(job.options ->> 'losses' AS regclass) losses,
         (VALUES (true, jsonb_build_array(ARRAY['run', '=', run], ARRAY['step', '>=', first_step::text],
                                          ARRAY['step', '<=', coalesce(last_step::text, job.options ->> 'step')])),
                 (job.options ->> 'reference_run' IS NOT NULL,
                  jsonb_build_array(ARRAY['run', '=', job.options ->> 'reference_run']))) r (used, conditions)
    WHERE r.used
$$;

-- A query for what a driver needs to know of each row. It would take two rows of one key for one
-- row with more losses. Where tokens were not recorded, bytes can tell that lengths are unequal.
CREATE FUNCTION curate_internal.rows_to_rank(job curate_internal.job, by_text boolean) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.check_keys(job);
    SELECT curate_internal.scan(job, ARRAY['grp', job.grp, 'text_hash', format('curate.text_hash(%s)', job.text),
                                           'bytes', format('octet_length(%s)', job.text)],
                                by_key => NOT by_text)
$$;

-- A query for each row with its losses, group by group. With by_text, copies come together.
CREATE FUNCTION curate_internal.rows_with_losses(
    job curate_internal.job, corpus text, losses text, by_span boolean, by_text boolean)
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT s.id, s.grp, s.text_hash,
                l.text_hash IS NOT NULL AND l.text_hash IS DISTINCT FROM s.text_hash,
                lower(l.span), upper(l.span), l.step, l.loss, l.tokens, l.correct, s.bytes, %s
         FROM (%s) s LEFT JOIN (%s) l ON %s = s.id
         ORDER BY %s',
        coalesce('l.run = ' || quote_literal(job.options ->> 'reference_run'), 'false'), corpus,
        concat_ws(' UNION ALL ', losses || kind, curate_internal.reference_losses(job) || kind),
        curate_internal.loss_key(job),
        concat_ws(', ', CASE WHEN job.options ->> 'group_by' IS NOT NULL THEN 's.grp' END,
                  CASE WHEN by_text THEN 's.text_hash' END,
                  -- Which copy comes first must not depend on a collation.
                  CASE WHEN by_text AND curate_internal.check_key(job.corpus, job.id_column) ~ ' COLLATE '
                       THEN 's.id COLLATE "C"' ELSE 's.id' END))
    FROM concat(' AND span IS ', CASE WHEN by_span THEN 'NOT ' END, 'NULL') AS kind
$$;
