-- The one path that every operation and every refresh takes

CREATE FUNCTION curate_internal.take_step(job curate_internal.job, step text)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    function regprocedure := to_regprocedure(
        format('curate_internal.%I(curate_internal.job)', job.operation || '_' || step));
BEGIN
    IF function IS NOT NULL THEN
        RETURN curate_internal.call_as(function::regproc, job, quote_ident(current_user)::regrole);
    ELSIF step <> 'fit' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('unknown operation "%s"', job.operation),
            HINT = 'The output may be of a newer release. Update pg_curate.';
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.take_step(curate_internal.job, text) IS
    'runs one of an operation''s own steps';

CREATE FUNCTION curate_internal.add_key(decisions regclass, unjoined regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (id)', decisions);
EXCEPTION WHEN unique_violation OR not_null_violation THEN
    PERFORM curate_internal.check_unique(unjoined, 'id');
    PERFORM curate_internal.check_unique(decisions, 'id');
    RAISE;
END
$$;
COMMENT ON FUNCTION curate_internal.add_key(regclass, regclass) IS
    'gives decisions their primary key, or says which key of the corpus is at fault';

CREATE FUNCTION curate_internal.work(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- New decisions go to a work table, from which only the differences are copied.
    fresh text := CASE WHEN job.old_decisions IS NULL THEN job.view_name || '_decisions'
                       ELSE curate_internal.work_name('decisions') END;
    judged regclass;
BEGIN
    job.earlier_fits := curate_internal.earlier_fits(job.corpus);
    IF job.only_new THEN
        job.state := curate_internal.state((job.old).view);
        job.summary := jsonb_build_object('threshold', (job.old).facts #> '{summary, threshold}');
        job := curate_internal.find_new_rows(job);
    END IF;
    job := curate_internal.with_listings(job, 'listings');
    job.table_name := CASE job.reads WHEN '{}' THEN fresh
                      ELSE curate_internal.work_name('judged') END;
    job.unlogged := job.table_name <> job.view_name || '_decisions'
        AND job.schema_name <> 'pg_temp';
    IF NOT job.only_new THEN
        job := curate_internal.take_step(job, 'fit');
    END IF;
    job := curate_internal.take_step(job, 'judge');

    judged := format('%I.%I', job.schema_name, job.table_name)::regclass;
    IF job.reads <> '{}' THEN
        job.table_name := fresh;
        job.unlogged := job.unlogged AND job.old_decisions IS NOT NULL;
        PERFORM curate_internal.decide(job, format(
            'SELECT d.*, s.inputs_hash FROM %s d
             LEFT JOIN (SELECT s.%I AS id, %s AS inputs_hash FROM (%s) s OFFSET 0) s USING (id)',
            judged, job.id_column, curate_internal.hash_sql(job.reads),
            curate_internal.metadata(job)));
    END IF;
    PERFORM curate_internal.add_key(format('%I.%I', job.schema_name, fresh)::regclass, judged);
    job := curate_internal.publish(job, format('%I.%I', job.schema_name, fresh)::regclass);

    PERFORM curate_internal.drop_relations(ARRAY(
        SELECT c.oid::regclass FROM pg_catalog.pg_class c
        WHERE c.relname BETWEEN curate_internal.work_name('')::name
                            AND curate_internal.work_name('~')::name
          AND c.relkind = 'r' AND c.relpersistence <> 'p' AND curate_internal.owns(c.oid)));
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.work(curate_internal.job) IS 'fits, judges and publishes';

CREATE FUNCTION curate_internal.perform(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    reason text;
BEGIN
    -- The view reads every column, so find out now if the role may not.
    EXECUTE format('SELECT s.* FROM %s s WHERE false', job.corpus);
    job := curate_internal.take_step(job, 'describe');
    job.reads := ARRAY(SELECT DISTINCT c COLLATE "C" FROM unnest(job.reads) c
                       WHERE c NOT IN (job.id_column, job.text_column) ORDER BY 1);

    reason := curate_internal.why_in_full(job);
    IF job.only_new AND reason IS NOT NULL THEN
        RAISE NOTICE 'refreshing % in full, because %', (job.old).view, reason;
        job.only_new := false;
    END IF;
    RETURN curate_internal.call('curate_internal.work', curate_internal.find_parts(job));
END
$$;
COMMENT ON FUNCTION curate_internal.perform(curate_internal.job) IS
    'checks a job''s options, and does its work';

CREATE FUNCTION curate_internal.perform_as(job curate_internal.job, owner regrole)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- An owner who was given the output may have no right to make its work tables.
    lend boolean := job.schema_name <> 'pg_temp'
        AND NOT has_schema_privilege(owner, job.schema_name, 'CREATE');
BEGIN
    IF lend THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %I TO %s', job.schema_name, owner);
    END IF;
    PERFORM curate_internal.hand_over(job.old, owner);
    job := curate_internal.call_as('curate_internal.perform', job, owner);
    IF lend THEN
        EXECUTE format('REVOKE CREATE ON SCHEMA %I FROM %s', job.schema_name, owner);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.perform_as(curate_internal.job, regrole) IS
    'performs a job as the owner of its output';

-- The planner sizes a parallel scan by the heap, but long documents live in TOAST. Compiling
-- expressions gains nothing where the time goes into functions. And a job reads all its rows, so a
-- nested loop could only be the mistake of an estimate, and a quadratic one.
CREATE FUNCTION curate_internal.start(job curate_internal.job, replace boolean)
    RETURNS curate.summary
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET parallel_setup_cost = 100 SET jit = off
    SET enable_nestloop = off SET extra_float_digits = 1
AS $$
DECLARE
    owner regrole;
BEGIN
    PERFORM curate_internal.check_corpus(job);
    IF job.schema_name <> 'pg_temp' AND NOT has_schema_privilege(job.schema_name, 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for schema %I', job.schema_name);
    END IF;
    job := curate_internal.claim_output(job, replace);
    owner := (SELECT c.relowner FROM pg_catalog.pg_class c
              WHERE c.oid = coalesce((job.old).view, job.old_decisions));
    -- Under row security, decisions made with another's rights would tell of hidden rows.
    IF owner IS NOT NULL AND (job.caller_path IS NULL OR EXISTS (
        SELECT FROM curate_internal.lineage(job.corpus) l
        JOIN pg_catalog.pg_class c ON c.oid = l.relation AND c.relrowsecurity))
    THEN
        job := curate_internal.perform_as(job, owner);
    ELSE
        job := curate_internal.perform(job);
        PERFORM curate_internal.hand_over(
            curate_internal.find_output(format('%I.%I', job.schema_name, job.view_name)::regclass),
            owner)
        WHERE owner IS NOT NULL;
    END IF;
    RETURN jsonb_populate_record(NULL::curate.summary, job.summary);
END
$$;
COMMENT ON FUNCTION curate_internal.start(curate_internal.job, boolean) IS 'runs a job';

CREATE FUNCTION curate_internal.name_job(
    job curate_internal.job, output text, default_schema text, caller_path name[])
    RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT * INTO job.schema_name, job.view_name
    FROM curate_internal.new_name(output, '_decisions',
                                  CASE WHEN curate_internal.is_temporary(job.corpus) THEN 'pg_temp'
                                       ELSE default_schema END);
    IF job.schema_name = pg_my_temp_schema()::regnamespace::text THEN
        job.schema_name := 'pg_temp';
    END IF;
    IF caller_path IS NOT NULL THEN
        job.caller_path := coalesce((SELECT string_agg(quote_ident(s), ', ')
                                     FROM unnest(caller_path) s), '');
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.name_job(curate_internal.job, text, text, name[]) IS
    'gives a job the name of its output';

CREATE FUNCTION curate_internal.run(
    operation text, corpus regclass, output text, default_schema text, replace boolean,
    options jsonb)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.start(
        curate_internal.name_job(curate_internal.new_job(operation, corpus, options), output,
                                 default_schema, pg_catalog.current_schemas(false)),
        replace);
COMMENT ON FUNCTION curate_internal.run(text, regclass, text, text, boolean, jsonb) IS
    'runs an operation for its public function, whose search_path it still has';

