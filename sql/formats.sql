-- Records of formats 1 and 2, in the present form. A restored dump passes by the update scripts, so
-- this happens when a record is read. A refresh then stores it in the present format.

-- A comment, whatever the snapshot.
CREATE FUNCTION curate_internal.latest_comment(relation regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_latest_comment'
    LANGUAGE c STRICT;

-- The record of format 1 in a comment, or NULL if it has none.
CREATE FUNCTION curate_internal.commented_record(decisions regclass) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    comment text := obj_description(decisions, 'pg_class');
BEGIN
    IF NOT coalesce(starts_with(comment, '{"pg_curate" : 1,'), false) THEN
        RETURN NULL;
    END IF;
    -- One table's damaged comment must not break the view of all the others.
    BEGIN
        PERFORM (comment::jsonb ->> 'created_at')::timestamptz;
        RETURN comment::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN NULL;
    END;
END
$$;

-- Format 1 kept the record in a comment, and has no layout to check.
CREATE FUNCTION curate_internal.check_comment(output curate_internal.output) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
        AND curate_internal.latest_comment(output.decisions)
            IS DISTINCT FROM obj_description(output.decisions, 'pg_class')
    THEN
        RAISE serialization_failure USING
            MESSAGE = format('%s was replaced after this transaction began', output.view);
    END IF;
END
$$;

-- In both formats, the name of a column of the decisions gave it its meaning.
CREATE FUNCTION curate_internal.effects_by_name(decisions regclass) RETURNS jsonb
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_agg(curate_internal.new_effect(e.kind, e.columns) ORDER BY c.place)
    FROM curate_internal.columns(decisions) c
    JOIN (VALUES ('kept', 'drops_rows', '{}'::text[]),
                 ('removed_lines', 'removes_lines', '{removed_lines}'),
                 ('masked_spans', 'masks_spans', '{masked_spans}'),
                 ('copies', 'repeats_rows', '{copies}'),
                 ('words_in', 'sums', '{words_in, words_out}'),
                 ('lines_in', 'sums', '{lines_in, lines_out}'),
                 ('cost_in', 'sums', '{cost_in, cost_out}')) e (name, kind, columns) USING (name)
$$;

-- What the one fingerprint of format 2 was taken of.
CREATE FUNCTION curate_internal.fingerprinted_input(operation text, arguments jsonb) RETURNS jsonb
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object(
        'relation', coalesce(arguments -> 'target', arguments -> 'weights'),
        'columns', CASE operation
            WHEN 'sample' THEN '["name", "weight"]'
            WHEN 'uce_filter' THEN to_jsonb((curate_internal.target_input(target)).columns)
            ELSE (arguments -> 'target_columns') || to_jsonb(array_remove(ARRAY[coalesce(
                arguments ->> 'target_id_column',
                CASE WHEN curate_internal.has_column(target, 'id') THEN 'id' END)], NULL)) END)
    FROM curate_internal.find_relation(arguments ->> 'target') target
$$;

CREATE FUNCTION curate_internal.convert_record(output curate_internal.output)
    RETURNS curate_internal.output
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old jsonb := coalesce(output.metadata, curate_internal.commented_record(output.decisions));
    operation text := old ->> 'operation';
    arguments jsonb := old -> 'arguments';
    implied jsonb := coalesce('{
        "decontaminate": {"overlap": null, "target_id_column": null},
        "dedup": {"similarity": null, "prefer": null},
        "sample": {"rest": false, "max_copies": 1},
        "uce_filter": {"cut_cost": 2}}'::jsonb -> operation, '{}');
    added jsonb := jsonb_build_object(
        'effects', curate_internal.effects_by_name(output.decisions), 'implied_arguments', implied);
BEGIN
    IF output.record IS NULL THEN
        added := added || jsonb_build_object(
            'id_column', arguments -> 'id_column', 'text_column', arguments -> 'text_column',
            'fitted_at', old -> 'created_at',
            'full_because', 'it was made by pg_curate 1.0.0, which kept no state');
    ELSIF old ->> 'fingerprint' IS NOT NULL THEN
        added := added || jsonb_build_object(
            'inputs', ARRAY[curate_internal.fingerprinted_input(operation, arguments)],
            'fingerprints', ARRAY[old -> 'fingerprint']);
    END IF;
    IF operation = 'sample' THEN
        added := added || jsonb_build_object('partner', implied || arguments
            || jsonb_build_object('rest', NOT arguments @> '{"rest": true}'));
    END IF;
    output.metadata := old || added;
    output.problem := CASE WHEN old IS NULL THEN 'is missing' END;
    -- Even without a record, a replace must know which columns belong to the operation.
    output.effects := ARRAY(SELECT e FROM jsonb_populate_recordset(NULL::curate_internal.effect,
                                                                   added -> 'effects') e);
    RETURN output;
END
$$;
