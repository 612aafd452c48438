-- The end of every operation: its decisions become an output

CREATE FUNCTION curate._digest_step(uuid, bytea, uuid, int4multirange) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
COMMENT ON FUNCTION curate._digest_step(uuid, bytea, uuid, int4multirange) IS
    'aggregate transition function';

CREATE FUNCTION curate._digest_combine(uuid, uuid) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_combine'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._digest_combine(uuid, uuid) IS 'aggregate combine function';

CREATE AGGREGATE curate._digest(key bytea, text_hash uuid, edits int4multirange) (
    SFUNC = curate._digest_step, STYPE = uuid, COMBINEFUNC = curate._digest_combine,
    INITCOND = '00000000-0000-0000-0000-000000000000', PARALLEL = SAFE);
COMMENT ON AGGREGATE curate._digest(bytea, uuid, int4multirange) IS 'the sum of the rows'' hashes';

CREATE FUNCTION curate._summarize(fresh regclass, INOUT summary curate.summary)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    edits text := (SELECT c.name FROM curate._columns(fresh) c
                   WHERE c.base_type = 'int4multirange'::regtype);
BEGIN
    EXECUTE format(
        'SELECT count(*), count(*) FILTER (WHERE kept), %s,
                curate._digest(curate._bytes(id), text_hash, %s) FILTER (WHERE kept) FROM %s',
        CASE WHEN curate._has_column(fresh, 'words_in')
             THEN 'coalesce(sum(words_in), 0), coalesce(sum(words_out), 0)' ELSE 'NULL, NULL' END,
        coalesce(quote_ident(edits), 'NULL::int4multirange'), fresh)
    INTO summary.rows_in, summary.rows_out, summary.words_in, summary.words_out, summary.digest;
END
$$;
COMMENT ON FUNCTION curate._summarize(regclass, curate.summary) IS
    'adds to a summary what can be read off the decisions';

-- An owner's view passes by the corpus's row security. Where there is any, readers have to use
-- their own rights.
CREATE FUNCTION curate._view_options(corpus regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT CASE WHEN c.relrowsecurity THEN '{security_barrier=true, security_invoker=true}'
                        ELSE '{security_barrier=true}' END::text[]
            FROM pg_catalog.pg_class c WHERE c.oid = corpus);
COMMENT ON FUNCTION curate._view_options(regclass) IS 'the options of an output''s view';

CREATE FUNCTION curate._create_view(job curate._job, decisions regclass, edits_lines boolean)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name text := format('%I.%I', job.schema_name, job.view_name);
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW %s WITH (%s) AS
         SELECT %s FROM %s s JOIN %s d ON d.id = s.%I
         WHERE d.kept AND curate._unchanged(s.%I::text, d.text_hash)',
        view_name, array_to_string(curate._view_options(job.corpus), ', '),
        (SELECT string_agg(
                    CASE WHEN edits_lines AND c.name = job.text_column
                         THEN format(
                             'curate._without_lines(s.%1$I::text, d.removed_lines)::%2$s AS %1$I',
                                     c.name, c.type)
                         ELSE format('s.%I', c.name) END, ', ' ORDER BY c.place)
         FROM curate._columns(job.corpus) c),
        job.corpus, decisions, job.id_column, job.text_column);
    RETURN view_name::regclass;
END
$$;
COMMENT ON FUNCTION curate._create_view(curate._job, regclass, boolean) IS
    'defines an output''s view';

CREATE FUNCTION curate._publish(job curate._job, INOUT summary curate.summary)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fresh regclass := format('%I.%I', job.schema_name, job.table_name)::regclass;
    decisions regclass := coalesce(job.old_decisions, fresh);
    columns text[] := ARRAY(SELECT c.name FROM curate._columns(fresh) c ORDER BY c.place);
BEGIN
    BEGIN
        EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (id)', fresh);
    EXCEPTION WHEN unique_violation OR not_null_violation THEN
        PERFORM curate._check_unique(fresh, 'id');
        RAISE;
    END;
    summary := curate._summarize(fresh, summary);

    IF job.old_decisions IS NULL THEN
        PERFORM curate._create_view(job, fresh, 'removed_lines' = ANY (columns));
    ELSE
        PERFORM curate._swap(job, fresh, columns);
    END IF;
    summary.output := format('%I.%I', job.schema_name, job.view_name)::regclass;

    EXECUTE format('COMMENT ON TABLE %s IS %L', decisions, json_build_object(
        'pg_curate', 1,
        'operation', job.operation,
        'arguments', job.arguments,
        'columns', columns,
        'summary', to_jsonb(summary),
        'created_at', clock_timestamp(),
        'extension_version', (SELECT extversion FROM pg_catalog.pg_extension
                              WHERE extname = 'pg_curate'),
        'icu_version', curate_internal.icu_version()));
    EXECUTE format('ANALYZE %s (id, kept)', decisions);
END
$$;
COMMENT ON FUNCTION curate._publish(curate._job, curate.summary) IS 'finishes an operation';

-- The planner sizes a parallel scan by the heap, but long documents live in TOAST. And compiling
-- expressions gains nothing where the time goes into functions.
CREATE FUNCTION curate._run(
    operation text, corpus regclass, output text, default_schema text, replace boolean,
    arguments jsonb)
    RETURNS curate.summary
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET parallel_setup_cost = 100 SET jit = off
    SET extra_float_digits = 1
AS $$
DECLARE
    job curate._job := curate._begin(operation, corpus, output, default_schema, replace, arguments);
    summary curate.summary;
BEGIN
    CASE operation
        WHEN 'uce_filter' THEN
            SELECT * INTO summary.uce_before, summary.uce_after, summary.threshold
            FROM curate._uce_filter(job);
        WHEN 'prune' THEN
            summary.threshold := curate._prune(job);
        WHEN 'decontaminate' THEN
            PERFORM curate._decontaminate(job);
        WHEN 'dedup' THEN
            PERFORM curate._dedup(job);
        WHEN 'sample' THEN
            PERFORM curate._sample(job);
    END CASE;
    RETURN curate._publish(job, summary);
END
$$;
COMMENT ON FUNCTION curate._run(text, regclass, text, text, boolean, jsonb) IS 'runs an operation';

