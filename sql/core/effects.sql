-- Effects are what a step does to the rows of its source. The operation declares them, and every
-- view, scan and digest is made from them. docs/architecture.md describes the kinds.

CREATE TYPE curate_internal.effect AS (
    kind text,
    columns text[],             -- of the decisions
    target text);               -- the column of the view that it adds or edits; NULL for the text

CREATE FUNCTION curate_internal.new_effect(
    kind text, columns text[] DEFAULT '{}', target text DEFAULT NULL)
    RETURNS curate_internal.effect
    LANGUAGE sql IMMUTABLE
    RETURN ROW(kind, columns, target)::curate_internal.effect;

-- Each kind, with the types of its columns unless any will do, and their value for an untouched
-- row.
CREATE VIEW curate_internal.effect_kinds (kind, types, edits, neutral) AS VALUES
    ('drops_rows', '{}'::text[], false, NULL),
    ('adds_column', NULL, false, NULL),
    ('removes_lines', '{int4multirange}', true, '{}'),
    ('replaces_spans', '{int4range[], text[]}', true, '{}'),
    ('masks_spans', '{int4multirange}', false, '{}'),
    ('weighs_spans', '{int4range[], "double precision[]"}', false, '{}'),
    ('repeats_rows', '{integer}', false, '1'),
    ('sums', NULL, false, NULL);
GRANT SELECT ON curate_internal.effect_kinds TO PUBLIC;

-- The first effect of some kinds that has no target, or NULL.
CREATE FUNCTION curate_internal.find_effect(effects curate_internal.effect[], VARIADIC kinds text[])
    RETURNS curate_internal.effect
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT e FROM pg_catalog.unnest(effects) e
            WHERE e.kind = ANY (kinds) AND e.target IS NULL LIMIT 1);

-- The effect that edits the text, or NULL.
CREATE FUNCTION curate_internal.text_edit(effects curate_internal.effect[])
    RETURNS curate_internal.effect
    LANGUAGE sql IMMUTABLE
    RETURN curate_internal.find_effect(effects, 'removes_lines', 'replaces_spans');

-- SQL for the first two columns of an effect, in the decisions of step n, as arguments.
CREATE FUNCTION curate_internal.effect_sql(effect curate_internal.effect, n bigint) RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT pg_catalog.string_agg(pg_catalog.format('d%s.%I', n, c), ', ')
            FROM pg_catalog.unnest((effect).columns[:2]) c);

-- An edit of either kind as bytes, and SQL for the one that step n made to a text.
CREATE FUNCTION curate_internal.pack_edit(lines int4multirange) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_pack_edit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION curate_internal.pack_edit(spans int4range[], replacements text[]) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_pack_edit' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION curate_internal.packed_edit_sql(effects curate_internal.effect[], n bigint)
    RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce('curate_internal.pack_edit('
                    || curate_internal.effect_sql(curate_internal.text_edit(effects), n) || ')', 'NULL');

-- Refuses a wrong declaration. Before the work, there are no decisions to check it against.
CREATE FUNCTION curate_internal.check_effects(
    operation text, effects curate_internal.effect[], corpus regclass, key_and_text text[],
    decisions regclass)
    RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    effect record;
    problem text;
BEGIN
    FOR effect IN
        SELECT e.*, k.kind IS NULL AS unknown,
               CASE WHEN e.kind = 'replaces_spans' AND e.target IS NOT NULL THEN k.types || '{uuid}'
                    ELSE k.types END AS wanted,
               ARRAY(SELECT c.base_type::text FROM unnest(e.columns) WITH ORDINALITY u (name, n)
                     JOIN curate_internal.columns(decisions) c USING (name) ORDER BY n) AS types,
               count(*) OVER (PARTITION BY e.target,
                              CASE WHEN NOT k.edits AND e.target IS NULL THEN e.kind END) AS rivals
        FROM unnest(effects) e LEFT JOIN curate_internal.effect_kinds k USING (kind)
    LOOP
        problem := CASE
            WHEN effect.unknown THEN 'There is no such kind.'
            WHEN effect.rivals > 1 AND effect.kind <> 'sums' THEN 'Another effect does the same.'
            WHEN effect.kind = 'adds_column' AND (cardinality(effect.columns) <> 1 OR effect.target IS NULL)
                THEN 'It needs one column and a target.'
            WHEN effect.kind <> 'adds_column' AND effect.target IS NOT NULL
                 AND (effect.kind <> 'replaces_spans' OR effect.target = ANY (key_and_text)
                      OR NOT curate_internal.has_column(corpus, effect.target))
                THEN format('It cannot have the target "%s".', effect.target)
            WHEN decisions IS NOT NULL AND (cardinality(effect.types) < cardinality(effect.columns)
                                            OR effect.types <> effect.wanted)
                THEN concat('The decisions need the columns ', effect.columns,
                            ', of the types ' || effect.wanted::text, '.') END;
        IF problem IS NOT NULL THEN
            RAISE invalid_function_definition USING DETAIL = problem, MESSAGE = format(
                'operation "%s" declares an invalid effect "%s"', operation, effect.kind);
        ELSIF effect.target = '' OR effect.target::name::text <> effect.target THEN
            RAISE invalid_name USING MESSAGE = format('a column cannot be named "%s"', effect.target),
                HINT = format('Use 1 to %s bytes.', current_setting('max_identifier_length'));
        ELSIF effect.kind = 'adds_column' AND curate_internal.has_column(corpus, effect.target) THEN
            RAISE duplicate_column USING HINT = 'Give the new column another name.', MESSAGE = format(
                'cannot add column "%s", which %s has already', effect.target, corpus);
        END IF;
    END LOOP;
END
$$;
