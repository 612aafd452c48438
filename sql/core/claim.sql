-- The start of every job: its corpus is checked, and its output is claimed

-- Refuses a corpus that cannot be used.
CREATE FUNCTION curate_internal.check_corpus(job curate_internal.job) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    corpus pg_catalog.pg_class;
BEGIN
    SELECT * INTO corpus FROM pg_catalog.pg_class c WHERE c.oid = job.corpus;
    IF corpus.relkind IS NULL OR corpus.relkind NOT IN ('r', 'p', 'v', 'm', 'f')
        OR (curate_internal.looks_like_decisions(job.corpus)
            AND (curate_internal.is_in_use(job.corpus)
                 OR (curate_internal.find_orphan(job.corpus)).decisions IS NOT NULL))
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s cannot be a corpus', coalesce(job.corpus::text, 'NULL')),
            HINT = 'Give a table or view of documents, or the view that an operation made.';
    ELSIF corpus.relrowsecurity AND current_setting('server_version_num')::integer < 150000 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('corpus %s has row security', job.corpus),
            DETAIL = 'Before PostgreSQL 15, the output would show every reader its owner''s rows.';
    ELSIF corpus.relpersistence = 't' AND job.schema_name <> 'pg_temp' THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('output of temporary corpus %s must be temporary too', job.corpus),
            HINT = 'Leave the schema out of the output''s name.';
    END IF;

    PERFORM curate_internal.check_key(job.corpus, job.id_column);
    PERFORM curate_internal.check_column(job.corpus, job.text_column, '{text, varchar}');
    PERFORM curate_internal.check_column(job.corpus, job.options ->> 'group_by', NULL)
    WHERE job.options ->> 'group_by' IS NOT NULL;
END
$$;

-- Makes writers of one name take turns, even before it exists.
CREATE FUNCTION curate_internal.lock_output(schema_name text, view_name text) RETURNS void
    LANGUAGE sql
    RETURN pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended(
        pg_catalog.format('pg_curate %I.%I',
                          CASE schema_name WHEN 'pg_temp' THEN pg_catalog.pg_backend_pid()::text
                               ELSE schema_name END, view_name), 0));

-- Locks an output, and finds what it replaces.
CREATE FUNCTION curate_internal.claim_output(job curate_internal.job, replace boolean)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    namespace oid := CASE job.schema_name WHEN 'pg_temp' THEN pg_my_temp_schema()
                     ELSE quote_ident(job.schema_name)::regnamespace::oid END;
    namesake regclass;
    old curate_internal.output;
BEGIN
    PERFORM curate_internal.lock_output(job.schema_name, job.view_name);
    SELECT c.oid INTO namesake FROM pg_catalog.pg_class c
    WHERE c.relnamespace = namespace
      AND c.relname IN (job.view_name::name, (job.view_name || '_decisions')::name)
    ORDER BY c.relname LIMIT 1;
    IF namesake IS NULL THEN
        RETURN job;
    END IF;
    old := CASE WHEN (parse_ident(curate_internal.qualified(namesake)))[2] = job.view_name
                THEN curate_internal.find_output(namesake)
                ELSE curate_internal.find_orphan(namesake) END;

    IF old.decisions IS NULL OR replace IS NOT TRUE THEN
        RAISE duplicate_table USING
            MESSAGE = format('relation %s already exists', namesake),
            HINT = CASE WHEN old.decisions IS NULL
                        THEN 'It is not an output of that name, so choose another name.'
                        ELSE 'Pass replace => true to replace it.' END;
    ELSIF NOT (curate_internal.owns(namesake) AND curate_internal.owns(old.decisions)) THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', namesake);
    ELSIF EXISTS (SELECT FROM curate_internal.lineage(job.corpus) l
                  WHERE l.relation IN (old.view, old.decisions))
    THEN
        RAISE invalid_recursion USING
            MESSAGE = format('corpus %s depends on the output %s', job.corpus, namesake),
            HINT = 'Give the output another name.';
    END IF;

    -- This mode stops other writers and lets readers by.
    EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', old.decisions);
    -- Each of these fails if the snapshot is older than the last run.
    IF old.view IS NOT NULL
        AND (old.problem IS NULL OR (curate_internal.read_record(old.record, false)).format > 3)
    THEN
        PERFORM curate_internal.checked(old);
    END IF;
    IF curate_internal.owns(old.record) THEN
        EXECUTE format('SELECT FROM %s FOR UPDATE', old.record);
    END IF;
    job.old := old;
    IF old.metadata ->> 'operation' = job.operation THEN
        job.attachments := old.attachments;
    END IF;
    RETURN job;
END
$$;

-- Gives all the parts of an output one owner.
CREATE FUNCTION curate_internal.hand_over(output curate_internal.output, owner regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part regclass;
BEGIN
    FOREACH part IN ARRAY ARRAY[output.view, output.decisions, output.record, output.scope]
                          || output.attachments
    LOOP
        IF curate_internal.owns(part) AND owner <> curate_internal.owner_of(part) THEN
            PERFORM curate_internal.lock_views(array_remove(ARRAY[output.view], NULL));
            EXECUTE format('ALTER TABLE %s OWNER TO %s', part, owner);
        END IF;
    END LOOP;
END
$$;

-- The outputs of the same source and owner that must have the same fit as one, such as the other
-- half of a split.
CREATE FUNCTION curate_internal.partners(output curate_internal.output)
    RETURNS SETOF curate_internal.output
    LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT o.* FROM curate_internal.view_inputs i, curate_internal.find_output(i.view) o
    WHERE output.metadata ->> 'partner' IS NOT NULL AND i.input = output.source
      AND o.source = output.source AND o.metadata -> 'operation' = output.metadata -> 'operation'
      AND curate_internal.owner_of(o.view) = curate_internal.owner_of(output.view)
      AND jsonb_strip_nulls(coalesce(o.metadata -> 'implied_arguments', '{}') || (o.metadata -> 'arguments'))
          = jsonb_strip_nulls(output.metadata -> 'partner')
$$;
