-- An output is a view, a table of decisions, and a record of how they were made. The view depends
-- on the other two, which finds them whatever they are named now, and after a restore.

CREATE TYPE curate_internal.output AS (
    view regclass,
    decisions regclass,
    source regclass,
    record regclass,
    scope regclass,             -- the view that holds only_where
    attachments regclass[],     -- the operation's own relations
    effects curate_internal.effect[],
    metadata jsonb,             -- the record's header, and its details if the caller may see them
    problem text);              -- why there is no metadata

-- What the caller may see of a record.
CREATE FUNCTION curate_internal.read_record(
    record regclass, with_state boolean,
    OUT format integer, OUT layout bigint, OUT output regclass, OUT decisions regclass,
    OUT attachments regclass[], OUT header jsonb, OUT details jsonb, OUT state bytea)
    AS 'MODULE_PATHNAME', 'curate_read_record'
    LANGUAGE c STABLE STRICT;

-- Are these a relation's first columns? A job asks dozens of times, and PL/pgSQL keeps the plan.
CREATE FUNCTION curate_internal.starts_with_columns(relation oid, names name[]) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN names = ARRAY(SELECT a.attname FROM pg_catalog.pg_attribute a
                         WHERE a.attrelid = relation
                           AND a.attnum BETWEEN 1 AND pg_catalog.cardinality(names)
                         ORDER BY a.attnum);
END
$$;

CREATE FUNCTION curate_internal.looks_like_decisions(relation oid) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN curate_internal.starts_with_columns(relation, '{id, kept, score, reason, text_hash}');

-- Those of some relations that have not been dropped.
CREATE FUNCTION curate_internal.existing(relations regclass[]) RETURNS regclass[]
    LANGUAGE sql STABLE
    RETURN ARRAY(SELECT r FROM pg_catalog.unnest(relations) r
                 WHERE pg_catalog.pg_table_is_visible(r) IS NOT NULL);

-- The parts of an output, or NULL for any other relation.
CREATE FUNCTION curate_internal.find_output(view regclass) RETURNS curate_internal.output
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    output curate_internal.output;
    inputs regclass[];
    stored record;
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
        WHERE r.ev_class = find_output.view AND d.classid = 'pg_rewrite'::regclass
          AND d.refclassid = 'pg_proc'::regclass
          AND d.refobjid = 'curate._unchanged(text, uuid)'::regprocedure)
    THEN
        RETURN NULL;
    END IF;
    output.view := view;
    inputs := ARRAY(SELECT i.input FROM curate_internal.view_inputs i WHERE i.view = output.view);
    output.record := (SELECT i FROM unnest(inputs) i
                      WHERE curate_internal.starts_with_columns(i, '{pg_curate_format}') LIMIT 1);
    inputs := array_remove(inputs, output.record);
    stored := curate_internal.read_record(coalesce(output.record, 0), false);
    IF stored.decisions = ANY (inputs) THEN
        output.decisions := stored.decisions;
    ELSE
        output.decisions := (SELECT i FROM unnest(inputs) i WHERE curate_internal.looks_like_decisions(i)
                             ORDER BY obj_description(i, 'pg_class') IS NULL LIMIT 1);
    END IF;
    IF cardinality(inputs) <> 2 OR output.decisions IS NULL THEN
        RETURN NULL;
    END IF;
    output.source := (array_remove(inputs, output.decisions))[1];
    output.attachments := '{}';
    IF stored.format > 3 THEN
        output.problem := format('has format %s, which is newer than this release', stored.format);
    ELSIF (stored.output, stored.decisions) = (view, output.decisions) AND stored.format > 1
        AND stored.header ?& '{operation, id_column, text_column, columns}'
        AND stored.header @? '$.created_at.datetime()'
    THEN
        output.metadata := stored.header || coalesce(stored.details, '{}');
        IF stored.header @> '{"scoped": true}' THEN
            output.scope := (curate_internal.existing(stored.attachments[:1]))[1];
        END IF;
        output.attachments := array_remove(curate_internal.existing(stored.attachments), output.scope);
    ELSIF output.record IS NOT NULL THEN
        output.problem := 'is damaged';
    END IF;
    output.effects := ARRAY(SELECT e FROM jsonb_populate_recordset(NULL::curate_internal.effect,
                                                                   output.metadata -> 'effects') e);
    IF output.problem IS NULL AND stored.format IS DISTINCT FROM 3 THEN
        output := curate_internal.convert_record(output);
    END IF;
    RETURN output;
END
$$;

-- Fails unless the snapshot sees the decisions that an output's view was defined for.
CREATE FUNCTION curate_internal.check_layout(record regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_check_layout' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;

-- An output, unless its record is damaged, or older than its view.
CREATE FUNCTION curate_internal.checked(output curate_internal.output) RETURNS curate_internal.output
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM CASE WHEN output.record IS NULL THEN curate_internal.check_comment(output)
                 ELSE curate_internal.check_layout(output.record) END;
    IF output.problem IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('record of output %s %s', output.view, output.problem),
            HINT = CASE WHEN (curate_internal.read_record(output.record, false)).format > 3
                        THEN 'Update pg_curate.'
                        ELSE 'Run the operation again, with replace => true.' END;
    END IF;
    RETURN output;
END
$$;

-- The parts of a relation that must be an output.
CREATE FUNCTION curate_internal.some_output(view regclass) RETURNS curate_internal.output
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    output curate_internal.output := curate_internal.find_output(view);
BEGIN
    IF output.view IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not the output of an operation', coalesce(view::text, 'NULL')),
            HINT = 'The view curate.selections lists the outputs.';
    END IF;
    RETURN output;
END
$$;

-- The options with which an output was made, and those that its release did not yet have.
CREATE FUNCTION curate_internal.arguments(output curate_internal.output) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT output.metadata ? 'arguments' AND NOT has_table_privilege(output.view, 'SELECT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for view %s', output.view);
    ELSIF (output.metadata -> 'arguments' ?& '{id_column, text_column}') IS NOT TRUE THEN
        output.problem := coalesce(output.problem, 'is damaged');
    END IF;
    RETURN coalesce(output.metadata -> 'implied_arguments', '{}')
           || ((curate_internal.checked(output)).metadata -> 'arguments');
END
$$;

-- What an output's operation fitted.
CREATE FUNCTION curate_internal.state(output regclass) RETURNS bytea
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts curate_internal.output := curate_internal.checked(curate_internal.some_output(output));
    state bytea := (curate_internal.read_record(parts.record, true)).state;
BEGIN
    EXECUTE format('SELECT FROM %s WHERE false', parts.decisions);
    IF curate_internal.hash_on(0, state)::text <> parts.metadata ->> 'state_hash' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('state in %s does not fit output %s', parts.record, output),
            HINT = 'Refresh the output without only_new.';
    END IF;
    RETURN state;
END
$$;

-- Are these the decisions of an output?
CREATE FUNCTION curate_internal.is_in_use(decisions regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT
    RETURN EXISTS (SELECT FROM curate_internal.view_inputs i, curate_internal.find_output(i.view) o
                   WHERE i.input = is_in_use.decisions AND o.decisions = i.input);

-- The parts that a dropped view left, as after CASCADE, or NULL for any other relation.
CREATE FUNCTION curate_internal.find_orphan(decisions regclass) RETURNS curate_internal.output
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    output curate_internal.output;
BEGIN
    IF NOT curate_internal.looks_like_decisions(decisions)
        OR curate_internal.is_in_use(decisions)
    THEN
        RETURN NULL;
    END IF;
    SELECT a.attrelid, r.attachments, r.header INTO output.record, output.attachments, output.metadata
    FROM (SELECT a.attrelid FROM pg_catalog.pg_attribute a
          WHERE a.attname = 'pg_curate_format' OFFSET 0) a,
         curate_internal.read_record(a.attrelid, false) r
    WHERE r.decisions = find_orphan.decisions;
    output.metadata := coalesce(output.metadata, curate_internal.commented_record(decisions));
    output.attachments := curate_internal.existing(output.attachments);
    output.decisions := decisions;
    RETURN CASE WHEN output.metadata IS NOT NULL THEN output END;
END
$$;

-- The outputs that lead to a relation, from the source down.
CREATE FUNCTION curate_internal.steps(relation regclass) RETURNS SETOF curate_internal.output
    LANGUAGE sql STABLE STRICT ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT s.* FROM curate_internal.lineage(relation) l, curate_internal.find_output(l.relation) o,
                    curate_internal.checked(CASE WHEN o.view IS NOT NULL THEN o END) s
    WHERE o.view IS NOT NULL ORDER BY l.depth DESC, l.relation
$$;

CREATE VIEW curate.selections AS
    SELECT r.ev_class::regclass AS output, o.decisions, o.source,
           o.metadata ->> 'operation' AS operation,
           o.metadata -> 'arguments' AS arguments,
           o.metadata -> 'summary' AS summary,
           (o.metadata ->> 'created_at')::timestamptz AS created_at,
           o.metadata ->> 'extension_version' AS extension_version,
           o.metadata ->> 'icu_version' AS icu_version
    FROM pg_catalog.pg_rewrite r, curate_internal.find_output(r.ev_class::regclass) o
    WHERE r.oid IN (SELECT d.objid FROM pg_catalog.pg_depend d
                    WHERE d.classid = 'pg_catalog.pg_rewrite'::regclass
                      AND d.refclassid = 'pg_catalog.pg_proc'::regclass
                      AND d.refobjid = pg_catalog.to_regprocedure(
                          'curate._unchanged(pg_catalog.text, pg_catalog.uuid)'))
      AND o.view IS NOT NULL;
COMMENT ON VIEW curate.selections IS 'every output, and how it was made';
