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

CREATE FUNCTION curate._shape(relation regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN ARRAY(SELECT pg_catalog.format('%I %s', c.name, c.type)
                 FROM curate._columns(relation) c ORDER BY c.place);
COMMENT ON FUNCTION curate._shape(regclass) IS 'a relation''s columns as DDL, in order';

-- An owner's view passes by the corpus's row security. Where there is any, readers use their own rights.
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
                         THEN format('curate._without_lines(s.%1$I::text, d.removed_lines)::%2$s AS %1$I',
                                     c.name, c.type)
                         ELSE format('s.%I', c.name) END, ', ' ORDER BY c.place)
         FROM curate._columns(job.corpus) c),
        job.corpus, decisions, job.id_column, job.text_column);
    RETURN view_name::regclass;
END
$$;
COMMENT ON FUNCTION curate._create_view(curate._job, regclass, boolean) IS 'defines an output''s view';

CREATE FUNCTION curate._restoring(old_view regclass, corpus regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON VIEW %s IS %L', old_view, obj_description(old_view, 'pg_class'))
    UNION ALL
    SELECT format('GRANT %s %s ON %s TO %s %s', a.privilege_type, acls.columns, old_view,
                  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                  CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (SELECT NULL, c.relacl FROM pg_catalog.pg_class c WHERE c.oid = old_view
          UNION ALL
          SELECT format('(%I)', c.attname), c.attacl FROM pg_catalog.pg_attribute c
          WHERE c.attrelid = old_view AND curate._has_column(corpus, c.attname::text)) acls (columns, acl),
         aclexplode(acls.acl) a
$$;
COMMENT ON FUNCTION curate._restoring(regclass, regclass) IS
    'the statements that give a view its comment and grants again, once it reads another corpus';

CREATE FUNCTION curate._reshape(job curate._job, fresh regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_shape text[] := curate._shape(job.old_view);
    retyped text := (SELECT string_agg(format('ALTER %I TYPE %s USING NULL', n.name, n.type), ', ')
                     FROM curate._columns(fresh) n JOIN curate._columns(job.old_decisions) o USING (name)
                     WHERE n.type <> o.type);
    added text := (SELECT string_agg(format('ADD %I %s', n.name, n.type), ', ' ORDER BY n.place)
                   FROM curate._columns(fresh) n WHERE NOT curate._has_column(job.old_decisions, n.name));
    -- Columns that the user added to the decisions are not in the record, and stay.
    dropped text := (SELECT string_agg(format('DROP IF EXISTS %I', name), ', ')
                     FROM jsonb_array_elements_text(curate._record(job.old_decisions) -> 'columns') name
                     WHERE NOT curate._has_column(fresh, name));
    owner regrole := (SELECT c.relowner FROM pg_catalog.pg_class c
                      WHERE c.oid = coalesce(job.old_view, job.old_decisions));
    restoring text[] := ARRAY[]::text[];
    new_view regclass;
    statement text;
BEGIN
    IF job.old_view IS NOT NULL THEN
        -- Readers lock the view before the decisions. The same order here avoids a deadlock.
        EXECUTE format('ALTER VIEW %s SET (security_barrier)', job.old_view);
        IF retyped IS NOT NULL OR old_shape <> (curate._shape(job.corpus))[:cardinality(old_shape)] THEN
            restoring := ARRAY(SELECT curate._restoring(job.old_view, job.corpus));
            EXECUTE format('DROP VIEW %s', job.old_view);
        END IF;
    END IF;

    IF retyped IS NOT NULL THEN
        EXECUTE format('DELETE FROM %1$s; ALTER TABLE %1$s %2$s', job.old_decisions, retyped);
    END IF;
    IF added IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, added);
    END IF;
    new_view := curate._create_view(job, job.old_decisions, curate._has_column(fresh, 'removed_lines'));
    -- A view reads with its owner's rights, which must not become the caller's.
    EXECUTE format('ALTER VIEW %s OWNER TO %s', new_view, owner);
    IF dropped IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, dropped);
    END IF;
    FOREACH statement IN ARRAY restoring LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate._reshape(curate._job, regclass) IS
    'gives an output a new source or new columns, which makes its readers wait';

CREATE FUNCTION curate._swap(job curate._job, fresh regclass, columns text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_values text := (SELECT string_agg(format('o.%I', c), ', ') FROM unnest(columns) c);
    new_values text := (SELECT string_agg(format('n.%I', c), ', ') FROM unnest(columns) c);
    names text := (SELECT string_agg(quote_ident(c), ', ') FROM unnest(columns) c);
BEGIN
    -- Redefining a view waits for its readers even if nothing changes, so do it only if need be.
    IF NOT EXISTS (
        SELECT FROM curate.selections s JOIN pg_catalog.pg_class v ON v.oid = s.output
        WHERE s.output = job.old_view AND s.source = job.corpus
          AND s.arguments @> jsonb_build_object('id_column', job.id_column, 'text_column', job.text_column)
          AND v.reloptions @> curate._view_options(job.corpus)
          AND curate._shape(s.output) = curate._shape(job.corpus)
          AND curate._shape(s.decisions) @> curate._shape(fresh)
          AND curate._record(s.decisions) -> 'columns' = to_jsonb(columns))
    THEN
        PERFORM curate._reshape(job, fresh);
    END IF;

    -- Rows that have not changed stay as they are, so a nightly run leaves little to vacuum.
    EXECUTE format(
        'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.id = o.id);
         UPDATE %1$s o SET (%3$s) = (%5$s) FROM %2$s n
             WHERE n.id = o.id AND (%4$s) IS DISTINCT FROM (%5$s);
         INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n
             WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.id = n.id);
         DROP TABLE %2$s',
        job.old_decisions, fresh, names, old_values, new_values);
END
$$;
COMMENT ON FUNCTION curate._swap(curate._job, regclass, text[]) IS
    'makes an output''s decisions equal to fresh ones';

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
        'extension_version', (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'pg_curate'),
        'icu_version', curate._icu_version()));
    EXECUTE format('ANALYZE %s (id, kept)', decisions);
END
$$;
COMMENT ON FUNCTION curate._publish(curate._job, curate.summary) IS 'finishes an operation';

-- The planner sizes a parallel scan by the heap, but long documents live in TOAST. And compiling
-- expressions gains nothing where the time goes into functions.
CREATE FUNCTION curate._run(
    operation text, corpus regclass, output text, default_schema text, replace boolean, arguments jsonb)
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

