-- The start of every operation: its arguments are checked, and its output is claimed

CREATE TYPE curate._job AS (
    operation text,
    corpus regclass,
    arguments jsonb,
    id_column text,
    text_column text,
    schema_name text,
    view_name text,
    table_name text,        -- where the operation puts its decisions, in that schema
    unlogged boolean,
    old_view regclass,      -- what is being replaced, if anything
    old_decisions regclass);
COMMENT ON TYPE curate._job IS 'an operation under way';

CREATE FUNCTION curate._option(job curate._job, name text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.arguments ->> name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s cannot be NULL', name);
    END IF;
    RETURN job.arguments ->> name;
END
$$;
COMMENT ON FUNCTION curate._option(curate._job, text) IS 'an option that must not be NULL';

CREATE FUNCTION curate._choice(job curate._job, name text, choices text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value text := curate._option(job, name);
BEGIN
    IF value <> ALL (choices) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown %s "%s"', name, value),
            HINT = format('Use "%s".', array_to_string(choices, '" or "'));
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate._choice(curate._job, text, text[]) IS 'an option with a few values';

CREATE FUNCTION curate._positive(job curate._job, name text, most numeric) RETURNS numeric
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value numeric := curate._option(job, name)::numeric;
BEGIN
    IF value <= 0 OR value > most THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be above 0%s, not %s', name, ' and at most ' || most, value);
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate._positive(curate._job, text, numeric) IS
    'an option above zero, with an upper limit unless that is NULL';

CREATE FUNCTION curate._one_of(job curate._job, names text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given text[] := ARRAY(SELECT n FROM unnest(names) n WHERE job.arguments ->> n IS NOT NULL);
BEGIN
    IF cardinality(given) <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s needs exactly one of %s',
                             job.operation, array_to_string(names, ', '));
    END IF;
    RETURN given[1];
END
$$;
COMMENT ON FUNCTION curate._one_of(curate._job, text[]) IS 'which of several options was given';

CREATE FUNCTION curate._bytes(value anyelement) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._bytes(anyelement) IS 'a key or group, the same on every node';

CREATE FUNCTION curate._group_sql(job curate._job) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN (job).arguments ->> 'group_by' IS NULL THEN 'NULL::bytea'
                ELSE pg_catalog.format('curate._bytes(s.%I)', (job).arguments ->> 'group_by') END;
COMMENT ON FUNCTION curate._group_sql(curate._job) IS 'SQL for the group of a row of the corpus s';

CREATE FUNCTION curate._create_decisions(job curate._job, query text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('CREATE %s TABLE %I.%I AS %s', CASE WHEN job.unlogged THEN 'UNLOGGED' END,
                   job.schema_name, job.table_name, query);
END
$$;
COMMENT ON FUNCTION curate._create_decisions(curate._job, text) IS
    'makes the decisions of an operation that is one query';

CREATE FUNCTION curate._check_corpus(job curate._job) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    corpus pg_catalog.pg_class;
BEGIN
    SELECT * INTO corpus FROM pg_catalog.pg_class c WHERE c.oid = job.corpus;
    IF corpus.relkind IS NULL OR corpus.relkind NOT IN ('r', 'p', 'v', 'm', 'f')
        OR curate._record(job.corpus) IS NOT NULL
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

    PERFORM curate._check_key(job.corpus, job.id_column);
    PERFORM curate._check_column(job.corpus, job.text_column, '{text, varchar}');
    IF job.arguments ->> 'group_by' IS NOT NULL THEN
        PERFORM curate._check_column(job.corpus, job.arguments ->> 'group_by', NULL);
    END IF;
END
$$;
COMMENT ON FUNCTION curate._check_corpus(curate._job) IS 'refuses a corpus that cannot be used';

CREATE FUNCTION curate._lock_output(schema_name text, view_name text) RETURNS void
    LANGUAGE sql
    RETURN pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended(
        pg_catalog.format('pg_curate %I.%I',
                          CASE schema_name WHEN 'pg_temp' THEN pg_catalog.pg_backend_pid()::text
                               ELSE schema_name END, view_name), 0));
COMMENT ON FUNCTION curate._lock_output(text, text) IS
    'makes writers of one name take turns, even before it exists';

CREATE FUNCTION curate._claim_output(job curate._job, replace boolean) RETURNS curate._job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    namespace oid := CASE job.schema_name WHEN 'pg_temp' THEN pg_my_temp_schema()
                     ELSE quote_ident(job.schema_name)::regnamespace::oid END;
    namesake regclass;
BEGIN
    PERFORM curate._lock_output(job.schema_name, job.view_name);
    job.table_name := job.view_name || '_decisions';
    job.unlogged := false;
    job.old_view := (SELECT c.oid FROM pg_catalog.pg_class c
                     WHERE c.relnamespace = namespace AND c.relname = job.view_name);
    namesake := coalesce(job.old_view, (SELECT c.oid FROM pg_catalog.pg_class c
                                        WHERE c.relnamespace = namespace
                                          AND c.relname = job.table_name));
    IF namesake IS NULL THEN
        RETURN job;
    ELSIF job.old_view IS NOT NULL THEN
        job.old_decisions := (SELECT s.decisions FROM curate.selections s
                              WHERE s.output = namesake);
    ELSIF curate._is_orphan(namesake) THEN
        job.old_decisions := namesake;
    END IF;

    IF job.old_decisions IS NULL OR replace IS NOT TRUE THEN
        RAISE duplicate_table USING
            MESSAGE = format('relation %s already exists', namesake),
            HINT = CASE WHEN job.old_decisions IS NULL
                        THEN 'It is not an output of that name, so choose another name.'
                        ELSE 'Pass replace => true to replace it.' END;
    ELSIF EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.oid IN (job.old_view, job.old_decisions)
                  AND NOT pg_has_role(c.relowner, 'USAGE'))
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', namesake);
    ELSIF EXISTS (SELECT FROM curate._lineage(job.corpus) l
                  WHERE l.relation IN (job.old_view, job.old_decisions))
    THEN
        RAISE invalid_recursion USING
            MESSAGE = format('corpus %s depends on the output %s', job.corpus, namesake),
            HINT = 'Give the output another name.';
    END IF;

    -- This mode stops other writers and lets readers by.
    EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', job.old_decisions);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
        AND curate._latest_comment(job.old_decisions)
            IS DISTINCT FROM obj_description(job.old_decisions, 'pg_class')
    THEN
        RAISE serialization_failure USING
            MESSAGE = format('%s was replaced after this transaction began', namesake);
    END IF;

    -- The new decisions go to a table of their own, from which only the differences are copied.
    job.table_name := format('pg_curate_%s', job.old_decisions::oid);
    job.unlogged := job.schema_name <> 'pg_temp';
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate._claim_output(curate._job, boolean) IS
    'locks an output, and finds what it replaces';

CREATE FUNCTION curate._begin(
    operation text, corpus regclass, output text, default_schema text, replace boolean,
    arguments jsonb)
    RETURNS curate._job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job curate._job;
BEGIN
    job.operation := operation;
    job.corpus := corpus;
    job.arguments := arguments;
    job.id_column := curate._option(job, 'id_column');
    job.text_column := curate._option(job, 'text_column');
    SELECT * INTO job.schema_name, job.view_name
    FROM curate._new_name(output, '_decisions',
                          CASE WHEN curate._is_temporary(corpus) THEN 'pg_temp'
                               ELSE default_schema END);
    IF job.schema_name = pg_my_temp_schema()::regnamespace::text THEN
        job.schema_name := 'pg_temp';
    END IF;

    PERFORM curate._check_corpus(job);
    IF job.schema_name <> 'pg_temp' AND NOT has_schema_privilege(job.schema_name, 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for schema %I', job.schema_name);
    END IF;
    job := curate._claim_output(job, replace);
    -- The view reads every column, so find out now if the caller may not.
    EXECUTE format('SELECT s.* FROM %s s WHERE false', corpus);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate._begin(text, regclass, text, text, boolean, jsonb) IS
    'starts an operation';

