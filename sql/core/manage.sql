-- Refreshing, checking and dropping outputs

CREATE FUNCTION curate_internal.lock_chain(output regclass) RETURNS regclass[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    locked regclass[];
    views regclass[];
BEGIN
    PERFORM curate_internal.some_output(output);
    -- A writer that this waits for may give an output another source.
    LOOP
        views := ARRAY(SELECT s.view FROM curate_internal.steps(output) s);
        EXIT WHEN views = locked;
        FOR n IN 1 .. cardinality(views) LOOP
            IF NOT curate_internal.owns(views[n]) THEN
                RAISE insufficient_privilege USING
                    MESSAGE = format('must be owner of %s', views[n]);
            END IF;
            PERFORM curate_internal.lock_output(
                CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE s.nspname::text END,
                c.relname::text)
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace s ON s.oid = c.relnamespace
            WHERE c.oid = views[n];
        END LOOP;
        locked := views;
    END LOOP;
    RETURN views;
END
$$;
COMMENT ON FUNCTION curate_internal.lock_chain(regclass) IS
    'waits for other writers of the outputs that lead to one, and returns those, source first';

CREATE FUNCTION curate.refresh(output regclass, only_new boolean DEFAULT false)
    RETURNS SETOF curate.summary
    LANGUAGE plpgsql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    views regclass[] := curate_internal.lock_chain(output);
    step curate_internal.output;
    job curate_internal.job;
BEGIN
    IF only_new IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only_new cannot be NULL';
    END IF;
    FOR n IN 1 .. cardinality(views) LOOP
        step := curate_internal.some_output(views[n]);
        job := curate_internal.name_job(
            curate_internal.new_job(step.facts ->> 'operation', step.source,
                                    curate_internal.arguments(step)),
            curate_internal.qualified(step.view), NULL, NULL);
        job.only_new := only_new;
        job.later := ARRAY(SELECT views[k] FROM generate_series(cardinality(views), n + 1, -1) k);
        RETURN NEXT curate_internal.start(job, true);
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate.refresh(regclass, boolean) IS
    'runs the operations that lead to an output again, or lets them judge the new rows';

CREATE FUNCTION curate_internal.count_moves(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    features text[] := ARRAY['text_hash', format('curate.text_hash(%s)', job.text)];
    differs text := 's.text_hash IS DISTINCT FROM d.text_hash';
BEGIN
    IF job.reads <> '{}' THEN
        features := features || ARRAY['inputs_hash', curate_internal.hash_sql(job.reads)];
        differs := differs || ' OR s.inputs_hash IS DISTINCT FROM d.inputs_hash';
    END IF;
    EXECUTE format(
        'SELECT jsonb_build_array(
                    count(*) FILTER (WHERE s.present AND d.id IS NOT NULL AND (%s)),
                    count(*) FILTER (WHERE s.present IS NULL), count(*) FILTER (WHERE d.id IS NULL))
         FROM (SELECT s.*, true AS present FROM (%s) s) s FULL JOIN %s d ON d.id = s.id',
        differs, curate_internal.scan(job, features), job.old_decisions) INTO job.summary;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.count_moves(curate_internal.job) IS
    'counts the changed, missing and new rows';

-- It writes nothing, so that it also works in an export's snapshot and on a standby.
CREATE FUNCTION curate.verify(
    output regclass, OUT changed bigint, OUT missing bigint, OUT new bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET jit = off SET enable_nestloop = off
    SET extra_float_digits = 1
AS $$
DECLARE
    step curate_internal.output := curate_internal.some_output(output);
    job curate_internal.job := curate_internal.new_job('verify', step.source,
                                                       curate_internal.arguments(step));
BEGIN
    EXECUTE format('SELECT FROM %s, %s WHERE false', step.source, step.decisions);
    job.old_decisions := step.decisions;
    job.reads := ARRAY(SELECT jsonb_array_elements_text(step.facts -> 'reads'));
    PERFORM curate_internal.check_column(step.source, c, NULL)
    FROM unnest(ARRAY[job.id_column, job.text_column] || job.reads) c;
    job := curate_internal.find_parts(job);
    IF job.remote AND job.upstream <> '{}' THEN
        job.listings := curate_internal.listings_sql(job);
    END IF;
    job := curate_internal.call('curate_internal.count_moves', job);
    changed := (job.summary -> 0)::bigint;
    missing := (job.summary -> 1)::bigint;
    new := (job.summary -> 2)::bigint;
END
$$;
COMMENT ON FUNCTION curate.verify(regclass) IS
    'how an output''s source has moved since it was made';

CREATE FUNCTION curate.drop_selection(output regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts curate_internal.output := curate_internal.find_orphan(output);
BEGIN
    IF parts.decisions IS NULL THEN
        parts := curate_internal.some_output(output);
    END IF;
    PERFORM curate_internal.drop_relations(
        ARRAY[parts.view, parts.decisions,
              CASE WHEN curate_internal.owns(parts.record) THEN parts.record END]
        || parts.attachments);
END
$$;
COMMENT ON FUNCTION curate.drop_selection(regclass) IS 'drops all the parts of an output';

