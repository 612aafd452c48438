-- The record that an operation leaves, and the view of all outputs

CREATE TYPE curate.summary AS (
    output regclass,
    rows_in bigint,
    rows_out bigint,
    words_in bigint,
    words_out bigint,
    uce_before float8,
    uce_after float8,
    threshold float8,
    digest uuid);
COMMENT ON TYPE curate.summary IS 'what an operation did';

CREATE FUNCTION curate._unchanged_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unchanged_support'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unchanged_support(internal) IS 'planner support';

-- Users' views call the next two functions, so they must stay as they are in every release.

CREATE FUNCTION curate._unchanged(text text, text_hash uuid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_unchanged'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 SUPPORT curate._unchanged_support;
COMMENT ON FUNCTION curate._unchanged(text, uuid) IS 'is this the text that was judged?';

CREATE FUNCTION curate._without_lines(text text, lines int4multirange) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_without_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION curate._without_lines(text, int4multirange) IS 'a text without some lines';

CREATE FUNCTION curate._latest_comment(relation regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_latest_comment'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate._latest_comment(regclass) IS 'a comment, whatever the snapshot';

CREATE FUNCTION curate._record(decisions regclass) RETURNS jsonb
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
COMMENT ON FUNCTION curate._record(regclass) IS 'the record in a comment, or NULL if it has none';

-- An output is a view that calls _unchanged and reads a table with a record. Dependencies say so
-- whatever the relations are named now, and they come back after a restore.
CREATE VIEW curate.selections AS
    SELECT r.ev_class::regclass AS output,
           decisions.input::regclass AS decisions,
           source.input::regclass AS source,
           record ->> 'operation' AS operation,
           record -> 'arguments' AS arguments,
           record -> 'summary' AS summary,
           (record ->> 'created_at')::timestamptz AS created_at,
           record ->> 'extension_version' AS extension_version,
           record ->> 'icu_version' AS icu_version
    FROM pg_catalog.pg_rewrite r
    CROSS JOIN LATERAL (SELECT i.input FROM curate._view_inputs i
                        WHERE i.view = r.ev_class OFFSET 0) decisions
    CROSS JOIN LATERAL (SELECT i.input FROM curate._view_inputs i
                        WHERE i.view = r.ev_class OFFSET 0) source
    CROSS JOIN LATERAL curate._record(decisions.input::regclass) AS record
    WHERE r.oid IN (SELECT d.objid FROM pg_catalog.pg_depend d
                    WHERE d.classid = 'pg_catalog.pg_rewrite'::regclass
                      AND d.refclassid = 'pg_catalog.pg_proc'::regclass
                      AND d.refobjid = pg_catalog.to_regprocedure(
                          'curate._unchanged(pg_catalog.text, pg_catalog.uuid)'))
      AND source.input <> decisions.input AND record IS NOT NULL;
COMMENT ON VIEW curate.selections IS 'every output, and how it was made';
GRANT SELECT ON curate.selections TO PUBLIC;

CREATE FUNCTION curate._is_orphan(decisions regclass) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN curate._record(decisions) IS NOT NULL
        AND NOT EXISTS (SELECT FROM curate.selections s WHERE s.decisions = _is_orphan.decisions);
COMMENT ON FUNCTION curate._is_orphan(regclass) IS
    'is this a table of decisions whose view was dropped, as by CASCADE?';

CREATE FUNCTION curate._selection(output regclass) RETURNS curate.selections
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    selection curate.selections;
BEGIN
    SELECT * INTO selection FROM curate.selections s WHERE s.output = _selection.output;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not the output of an operation',
                             coalesce(output::text, 'NULL')),
            HINT = 'The view curate.selections lists the outputs.';
    END IF;
    RETURN selection;
END
$$;
COMMENT ON FUNCTION curate._selection(regclass) IS 'the row of an output, which must be one';

