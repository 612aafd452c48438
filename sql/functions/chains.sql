-- What the chain of operations behind a relation did

-- The nearest outputs that a relation is or reads. Several make a chain a tree.
CREATE FUNCTION curate_internal.nearest_outputs(relation regclass, outputs regclass[])
    RETURNS regclass[]
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE walk (relation) AS (
        SELECT relation::oid
        UNION SELECT i.input FROM walk w JOIN curate_internal.view_inputs i ON i.view = w.relation
              WHERE w.relation <> ALL (outputs))
    SELECT ARRAY(SELECT w.relation::regclass FROM walk w WHERE w.relation = ANY (outputs))
$$;

CREATE FUNCTION curate.chain(relation regclass)
    RETURNS TABLE (step integer, output regclass, decisions regclass, source regclass,
                   operation text, arguments jsonb, summary jsonb, created_at timestamptz,
                   extension_version text, icu_version text, id_column text, text_column text,
                   effects jsonb, after integer[])
    LANGUAGE sql STRICT ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.await_definitions(relation);
    SELECT s.ordinality::integer, s.view, s.decisions, s.source, s.metadata ->> 'operation',
           s.metadata -> 'arguments', s.metadata -> 'summary', (s.metadata ->> 'created_at')::timestamptz,
           s.metadata ->> 'extension_version', s.metadata ->> 'icu_version', s.metadata ->> 'id_column',
           s.metadata ->> 'text_column', to_jsonb(s.effects),
           ARRAY(SELECT array_position(s.views, o)
                 FROM unnest(curate_internal.nearest_outputs(s.source, s.views)) o ORDER BY 1)
    FROM (SELECT s.*, array_agg(s.view) OVER (ORDER BY s.ordinality) AS views
          FROM curate_internal.steps(relation) WITH ORDINALITY s) s ORDER BY s.ordinality
$$;
COMMENT ON FUNCTION curate.chain(regclass) IS 'the operations that lead to a relation, source first';

CREATE FUNCTION curate.explain(output regclass, id text)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.await_definitions($1);
    SELECT c.ordinality::integer, c.view, c.metadata ->> 'operation', (decision ->> 'kept')::boolean,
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
    LANGUAGE sql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM curate.explain($1, $2::text)
$$;
COMMENT ON FUNCTION curate.explain(regclass, anyelement) IS
    'what each operation that leads to an output decided about one document';

-- One row of a table of decisions.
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
