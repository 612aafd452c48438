-- What the chain of operations behind a relation did

CREATE FUNCTION curate.chain(relation regclass)
    RETURNS TABLE (step integer, output regclass, decisions regclass, source regclass,
                   operation text, arguments jsonb, summary jsonb, created_at timestamptz,
                   extension_version text, icu_version text, id_column text, text_column text)
    LANGUAGE sql STABLE STRICT ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT s.ordinality::integer, s.view, s.decisions, s.source, s.facts ->> 'operation',
           s.facts -> 'arguments', s.facts -> 'summary', (s.facts ->> 'created_at')::timestamptz,
           s.facts ->> 'extension_version', s.facts ->> 'icu_version', s.facts ->> 'id_column',
           s.facts ->> 'text_column'
    FROM curate_internal.steps(relation) WITH ORDINALITY s ORDER BY s.ordinality
$$;
COMMENT ON FUNCTION curate.chain(regclass) IS
    'the operations that lead to a relation, source first';

CREATE FUNCTION curate.explain(output regclass, id text)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.ordinality::integer, c.view, c.facts ->> 'operation', (decision ->> 'kept')::boolean,
           coalesce(decision ->> 'reason', 'not_seen'), (decision ->> 'score')::float8,
           decision - '{id, kept, reason, score}'::text[]
    FROM curate_internal.steps((curate_internal.some_output($1)).view) WITH ORDINALITY c,
         curate_internal.decision(c.decisions, $2) decision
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

CREATE FUNCTION curate_internal.decision(decisions regclass, id text) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    decision jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(d.*) - $2 FROM %s d WHERE d.id = $1::%s', decisions,
                   (SELECT c.base_type FROM curate_internal.columns(decisions) c WHERE c.name = 'id'))
    INTO decision USING id, ARRAY(SELECT c.name FROM curate_internal.columns(decisions) c
                                  WHERE c.base_type = 'bytea'::regtype OR c.name = 'inputs_hash');
    RETURN decision;
END
$$;
COMMENT ON FUNCTION curate_internal.decision(regclass, text) IS 'one row of a table of decisions';

-- Rows are matched with decisions by their keys, so a view must leave no doubt which rows those are.
CREATE FUNCTION curate_internal.check_descent(relation regclass, key text, step regclass)
    RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts curate_internal.output := curate_internal.find_output(step);
    unions regclass[] := ARRAY(
        SELECT l.relation
        FROM curate_internal.lineage(relation) l
        JOIN pg_catalog.pg_rewrite r ON r.ev_class = l.relation
        WHERE strpos(r.ev_action::text, '{SETOPERATIONSTMT :op 1 ') > 0 AND l.relation <> step
          AND step IN (SELECT b.relation FROM curate_internal.lineage(l.relation) b));
    found_rows boolean;
BEGIN
    IF EXISTS (
        WITH RECURSIVE beside (relation) AS (
            SELECT unnest(unions)::oid
            UNION SELECT i.input FROM beside b
                  JOIN curate_internal.view_inputs i ON i.view = b.relation AND i.input <> step)
        SELECT FROM beside JOIN curate_internal.lineage(parts.source) l ON l.relation = beside.relation)
    THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot tell which rows of %s came through %s', relation, step),
            DETAIL = 'A UNION adds rows of the same source that did not.',
            HINT = 'Make the UNION first, and run the operation on that.';
    END IF;

    BEGIN
        EXECUTE format('SELECT EXISTS (SELECT FROM %1$s r WHERE r.%2$I IN (SELECT id FROM %3$s))
                               OR NOT EXISTS (SELECT FROM %1$s)', relation, key, parts.decisions)
        INTO found_rows;
    EXCEPTION WHEN undefined_function THEN
        found_rows := NULL;
    END;
    IF found_rows IS NULL OR (NOT found_rows AND unions = '{}') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column "%s" of %s does not hold the keys of %s', key, relation, step),
            HINT = 'Change keys before that operation, and not after it.';
    END IF;
END
$$;
COMMENT ON FUNCTION curate_internal.check_descent(regclass, text, regclass) IS
    'refuses a relation whose rows cannot be traced back to the decisions of a step';

CREATE FUNCTION curate_internal.join_steps(
    relation regclass, id_column text, text_column text, marker text,
    OUT joins text, OUT steps regclass[], OUT key text, OUT text text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step record;
BEGIN
    steps := '{}';
    FOR step IN SELECT * FROM curate.chain(relation) c ORDER BY c.step DESC LOOP
        id_column := coalesce(id_column, step.id_column);
        text_column := coalesce(text_column, step.text_column);
        CONTINUE WHEN NOT curate_internal.has_column(step.decisions, marker);
        PERFORM curate_internal.check_column(relation, id_column, NULL);
        steps := steps || step.output;
        key := CASE WHEN curate_internal.has_column(relation, step.id_column) THEN step.id_column
                    ELSE id_column END;
        PERFORM curate_internal.check_descent(relation, key, step.output)
        WHERE relation <> step.output;
        joins := concat(joins, format(' LEFT JOIN %1$s d%2$s ON d%2$s.id = r.%3$I',
                                      step.decisions, cardinality(steps), key));
    END LOOP;
    key := 'r.' || quote_ident(id_column);
    text := text_column;
END
$$;
COMMENT ON FUNCTION curate_internal.join_steps(regclass, text, text, text) IS
    'SQL that joins the rows r of a relation with the decisions d1, d2... that have some column';

CREATE FUNCTION curate_internal.fitting(
    spans int4multirange, unchanged boolean, key text, output regclass)
    RETURNS int4multirange
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT unchanged THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('text of id %s was edited after %s masked its spans', key, output),
            DETAIL = 'The spans no longer fit it.',
            HINT = 'Prune after cutting lines.';
    END IF;
    RETURN spans;
END
$$;
COMMENT ON FUNCTION curate_internal.fitting(int4multirange, boolean, text, regclass) IS
    'masked spans, which must be of this text';

CREATE FUNCTION curate.masks(
    output regclass, id_column text DEFAULT NULL, text_column text DEFAULT NULL)
    RETURNS TABLE (id text, masked_spans int4multirange)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET enable_nestloop = off SET jit = off
AS $$
DECLARE
    joined record := curate_internal.join_steps(output, id_column, text_column, 'masked_spans');
BEGIN
    IF joined.joins IS NULL THEN
        RETURN;
    END IF;
    PERFORM curate_internal.check_column(output, joined.text, '{text, varchar}');
    RETURN QUERY EXECUTE (
        SELECT format(
            'SELECT %s::text COLLATE "default", %s FROM %s r %s WHERE %s', joined.key,
            string_agg(format(
                'CASE WHEN NOT isempty(d%1$s.masked_spans) THEN curate_internal.fitting(
                     d%1$s.masked_spans, curate._unchanged(r.%2$I::text, d%1$s.text_hash),
                     %3$s::text, %4$s::regclass) ELSE ''{}'' END',
                n, joined.text, joined.key, step::oid), ' + '),
            output, joined.joins, string_agg(format('NOT isempty(d%s.masked_spans)', n), ' OR '))
        FROM unnest(joined.steps) WITH ORDINALITY s (step, n));
END
$$;
COMMENT ON FUNCTION curate.masks(regclass, text, text) IS
    'the spans not to train on, for each row of a relation that has any';

CREATE FUNCTION curate.copies(output regclass, id_column text DEFAULT NULL)
    RETURNS TABLE (id text, copies bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET enable_nestloop = off SET jit = off
AS $$
DECLARE
    joined record := curate_internal.join_steps(output, id_column, NULL, 'copies');
BEGIN
    IF joined.joins IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT * FROM (SELECT %s::text COLLATE "default", %s AS copies FROM %s r %s) r
             WHERE copies > 1', joined.key,
            (SELECT string_agg(format('greatest(d%s.copies, 1)::bigint', n), ' * ')
             FROM generate_subscripts(joined.steps, 1) n), output, joined.joins);
    END IF;
END
$$;
COMMENT ON FUNCTION curate.copies(regclass, text) IS
    'how often to train on each row of a relation that is to be repeated';

