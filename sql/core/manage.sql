-- Managing outputs

CREATE FUNCTION curate._chain(output regclass) RETURNS SETOF curate.selections
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT s.* FROM curate._lineage((curate._selection(_chain.output)).output) l
    JOIN curate.selections s ON s.output = l.relation
    ORDER BY l.depth DESC, l.relation
$$;
COMMENT ON FUNCTION curate._chain(regclass) IS 'the outputs that lead to one, from the source down';

CREATE FUNCTION curate.refresh(output regclass) RETURNS SETOF curate.summary
    LANGUAGE plpgsql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    link regclass;
    selection curate.selections;
BEGIN
    FOR link IN SELECT c.output FROM curate._chain(refresh.output) c LOOP
        -- Wait for other writers before reading the arguments, which one of them may change.
        PERFORM curate._lock_output(
            CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE n.nspname::text END, c.relname::text)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = link;
        selection := curate._selection(link);
        RETURN NEXT curate._run(
            selection.operation, selection.source, curate._name(link), NULL, true,
            selection.arguments);
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate.refresh(regclass) IS 'runs the operations that lead to an output again';

CREATE FUNCTION curate.verify(
    output regclass, OUT changed bigint, OUT missing bigint, OUT new bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET jit = off
AS $$
DECLARE
    selection curate.selections := curate._selection(output);
BEGIN
    PERFORM curate._check_column(selection.source, selection.arguments ->> option, NULL)
    FROM unnest(ARRAY['id_column', 'text_column']) option;
    EXECUTE format(
        'SELECT count(*) FILTER (WHERE s.present AND d.id IS NOT NULL
                                 AND s.text_hash IS DISTINCT FROM d.text_hash),
                count(*) FILTER (WHERE s.present IS NULL), count(*) FILTER (WHERE d.id IS NULL)
         FROM (SELECT s.%I AS id, curate.text_hash(s.%I::text), true AS present
               FROM %s s OFFSET 0) s
         FULL JOIN %s d ON d.id = s.id',
        selection.arguments ->> 'id_column', selection.arguments ->> 'text_column',
        selection.source, selection.decisions)
    INTO changed, missing, new;
END
$$;
COMMENT ON FUNCTION curate.verify(regclass) IS
    'how an output''s source has moved since it was made';

CREATE FUNCTION curate.explain(output regclass, id text)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.ordinality::integer, c.output, c.operation, (decision ->> 'kept')::boolean,
           coalesce(decision ->> 'reason', 'not_seen'), (decision ->> 'score')::float8,
           decision - '{id, kept, reason, score}'::text[]
    FROM curate._chain($1) WITH ORDINALITY c, curate._decision(c.decisions, $2) decision
    ORDER BY c.ordinality
$$;
COMMENT ON FUNCTION curate.explain(regclass, text) IS
    'what each operation that leads to an output decided about one document';

CREATE FUNCTION curate.explain(output regclass, id anyelement)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM curate.explain($1, $2::text)
$$;
COMMENT ON FUNCTION curate.explain(regclass, anyelement) IS
    'what each operation that leads to an output decided about one document';

CREATE FUNCTION curate._decision(decisions regclass, id text) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    decision jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(d.*) FROM %s d WHERE d.id = $1::%s', decisions,
                   (SELECT c.base_type FROM curate._columns(decisions) c WHERE c.name = 'id'))
    INTO decision USING id;
    RETURN decision;
END
$$;
COMMENT ON FUNCTION curate._decision(regclass, text) IS 'one row of a table of decisions';

CREATE FUNCTION curate.drop_selection(output regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF curate._is_orphan(output) THEN
        EXECUTE format('DROP TABLE %s', output);
    ELSE
        EXECUTE format('DROP VIEW %s; DROP TABLE %s',
                       output, (curate._selection(output)).decisions);
    END IF;
END
$$;
COMMENT ON FUNCTION curate.drop_selection(regclass) IS 'drops an output''s view and its decisions';

