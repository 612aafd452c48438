-- What the views of outputs call. Dumps name the functions in curate, so they can never change.

CREATE FUNCTION curate_internal.unchanged_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unchanged_support'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.unchanged_support(internal) IS 'planner support';

CREATE FUNCTION curate._unchanged(text text, text_hash uuid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_unchanged'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 SUPPORT curate_internal.unchanged_support;
COMMENT ON FUNCTION curate._unchanged(text, uuid) IS 'is this the text that was judged?';

CREATE FUNCTION curate._without_lines(text text, lines int4multirange) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_without_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION curate._without_lines(text, int4multirange) IS 'a text without some lines';

CREATE FUNCTION curate._recorded(record regclass) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_recorded'
    LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._recorded(regclass) IS
    'fails unless the snapshot sees the decisions that a view was defined for';

