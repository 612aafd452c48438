-- The effects that a view does not show, and that training needs: masks, weights and copies

CREATE FUNCTION curate_internal.has_union(view regclass) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_has_union' LANGUAGE c STABLE STRICT;

-- Refuses a relation whose rows cannot be traced back to the decisions of a step. Rows are matched
-- with decisions by their keys, so a view must leave no doubt which rows those are.
CREATE FUNCTION curate_internal.check_descent(relation regclass, key text, step regclass)
    RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts curate_internal.output := curate_internal.find_output(step);
    unions regclass[] := ARRAY(
        SELECT l.relation FROM curate_internal.lineage(relation) l
        WHERE curate_internal.has_union(l.relation) AND l.relation <> step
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
        EXECUTE format('SELECT EXISTS (SELECT 1 FROM %1$s r WHERE r.%2$I IN (SELECT id FROM %3$s))
                               OR NOT EXISTS (SELECT 1 FROM %1$s)', relation, key, parts.decisions)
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

-- Where some spans of a text lie after some packed edits, or NULL unless those give this result.
CREATE FUNCTION curate_internal.move_spans(spans int4range[], text text, edits bytea[], result text)
    RETURNS int4range[] AS 'MODULE_PATHNAME', 'curate_move_spans' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Spans that are NULL because their text has changed are an error.
CREATE FUNCTION curate_internal.check_spans(spans int4range[], key text, output regclass)
    RETURNS int4range[]
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spans IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('text of id %s was edited after %s marked its spans', key, output),
            DETAIL = 'The spans no longer fit it.',
            HINT = 'Make the edit before that step, and not in a view after it.';
    END IF;
    RETURN spans;
END
$$;

-- SQL for the key, and the columns of its effect as marks and values, of each row of a relation
-- that a step gave an effect of some kind. A span counts in the text that its step saw, so it moves
-- with that step's edit and each later one.
CREATE FUNCTION curate_internal.marks_sql(
    relation regclass, id_column text, text_column text, kind text)
    RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    steps curate_internal.output[] := ARRAY(SELECT s FROM curate_internal.steps(relation) s);
    effect curate_internal.effect;
    edits record;
    key text;
    marks text;
    queries text;
BEGIN
    id_column := coalesce(id_column, steps[cardinality(steps)].metadata ->> 'id_column');
    text_column := coalesce(text_column, steps[cardinality(steps)].metadata ->> 'text_column');
    FOR n IN 1 .. coalesce(cardinality(steps), 0) LOOP
        effect := curate_internal.find_effect(steps[n].effects, kind);
        CONTINUE WHEN effect.kind IS NULL;
        PERFORM curate_internal.check_column(relation, id_column, NULL);
        key := CASE WHEN curate_internal.has_column(relation, steps[n].metadata ->> 'id_column')
                    THEN steps[n].metadata ->> 'id_column' ELSE id_column END;
        PERFORM curate_internal.check_descent(relation, key, steps[n].view) WHERE relation <> steps[n].view;
        marks := format('d.%I', effect.columns[1]);
        SELECT string_agg(curate_internal.packed_edit_sql(s.effects, s.ordinality), ', '
                          ORDER BY s.ordinality) AS list,
               format(' JOIN %s b ON b.%I = d.id', steps[n].source, steps[n].metadata ->> 'id_column')
               || string_agg(format(' LEFT JOIN %s d%2$s ON d%2$s.id = d.id',
                                    s.decisions, s.ordinality), '') AS joins
        INTO edits FROM unnest(steps) WITH ORDINALITY s
        WHERE kind <> 'repeats_rows' AND (curate_internal.text_edit(s.effects)).kind IS NOT NULL
          AND steps[n].view IN (SELECT l.relation FROM curate_internal.lineage(s.view) l);
        IF kind <> 'repeats_rows' THEN
            PERFORM curate_internal.check_column(relation, text_column, '{text, varchar}');
            marks := format(
                'curate_internal.check_spans(CASE WHEN curate._unchanged(' || CASE WHEN edits.list IS NULL
                    THEN 'r.%2$I::text, d.text_hash) THEN %1$s'
                    ELSE 'b.%3$I::text, d.text_hash) THEN curate_internal.move_spans(
                              %1$s, b.%3$I::text, ARRAY[%4$s], r.%2$I::text)' END
                || ' END, r.%5$I::text, %6$s::regclass)',
                CASE kind WHEN 'masks_spans' THEN format('ARRAY(SELECT unnest(%s))', marks) ELSE marks END,
                text_column, steps[n].metadata ->> 'text_column', edits.list, id_column, steps[n].view::oid);
        END IF;
        queries := concat_ws(' UNION ALL ', queries, format(
            'SELECT r.%I::text COLLATE "default" AS id, %s AS marks, d.%I AS values
             FROM %s r JOIN %s d ON d.id = r.%I %s WHERE d.kept AND d.%I <> %L',
            id_column, marks, effect.columns[cardinality(effect.columns)], relation, steps[n].decisions, key,
            edits.joins, effect.columns[1], (SELECT k.neutral FROM curate_internal.effect_kinds k
                                             WHERE k.kind = effect.kind)));
    END LOOP;
    RETURN queries;
END
$$;

CREATE FUNCTION curate.masks(
    output regclass, id_column text DEFAULT NULL, text_column text DEFAULT NULL)
    RETURNS TABLE (id text, masked_spans int4multirange)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    loops text := curate_internal.set_nested_loops('off');
BEGIN
    RETURN QUERY EXECUTE coalesce(
        'SELECT id, range_agg(span)
         FROM (SELECT id, unnest(marks) AS span FROM ('
        || curate_internal.marks_sql(output, id_column, text_column, 'masks_spans')
        || ') m) m WHERE NOT isempty(span) GROUP BY id', 'SELECT NULL::text, NULL::int4multirange LIMIT 0');
    PERFORM curate_internal.set_nested_loops(loops);
END
$$;
COMMENT ON FUNCTION curate.masks(regclass, text, text) IS
    'the spans not to train on, for each row of a relation that has any';

-- Two steps' weights for one span multiply. So do copies.
CREATE AGGREGATE curate_internal.product(float8) (SFUNC = pg_catalog.float8mul, STYPE = float8, PARALLEL = SAFE);

CREATE FUNCTION curate.loss_weights(
    output regclass, id_column text DEFAULT NULL, text_column text DEFAULT NULL)
    RETURNS TABLE (id text, span int4range, weight float8)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    loops text := curate_internal.set_nested_loops('off');
BEGIN
    RETURN QUERY EXECUTE coalesce(
        'SELECT id, span, curate_internal.product(weight)
         FROM (SELECT id, unnest(marks) AS span, unnest(m.values) AS weight FROM ('
        || curate_internal.marks_sql(output, id_column, text_column, 'weighs_spans')
        || ') m) m WHERE NOT isempty(span) GROUP BY id, span HAVING curate_internal.product(weight) <> 1',
        'SELECT NULL::text, NULL::int4range, NULL::float8 LIMIT 0');
    PERFORM curate_internal.set_nested_loops(loops);
END
$$;
COMMENT ON FUNCTION curate.loss_weights(regclass, text, text) IS
    'the spans of a relation''s rows that do not weigh 1 in training';

CREATE FUNCTION curate.copies(output regclass, id_column text DEFAULT NULL)
    RETURNS TABLE (id text, copies bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    loops text := curate_internal.set_nested_loops('off');
BEGIN
    RETURN QUERY EXECUTE coalesce(
        'SELECT id, curate_internal.product(marks)::bigint FROM ('
        || curate_internal.marks_sql(output, id_column, NULL, 'repeats_rows') || ') m GROUP BY id',
        'SELECT NULL::text, NULL::bigint LIMIT 0');
    PERFORM curate_internal.set_nested_loops(loops);
END
$$;
COMMENT ON FUNCTION curate.copies(regclass, text) IS
    'how often to train on each row of a relation that is to be repeated';
