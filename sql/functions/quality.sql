-- The measures of a text's quality, and the presets' rules over them.

CREATE FUNCTION curate.quality(text text) RETURNS curate.quality_measures
    AS 'MODULE_PATHNAME', 'curate_quality'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;
COMMENT ON FUNCTION curate.quality(text) IS 'the measures of a text that the presets of filter() go by';

CREATE FUNCTION curate_internal.measure(text text, measure integer) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_measure'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;
COMMENT ON FUNCTION curate_internal.measure(text, integer) IS
    'one column of quality(), in a form that can be sent to a shard';

CREATE FUNCTION curate_internal.preset_rules()
    RETURNS TABLE (preset text, rule text, measure integer, operator text, threshold float8, place integer)
    AS 'MODULE_PATHNAME', 'curate_preset_rules'
    LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 26;
COMMENT ON FUNCTION curate_internal.preset_rules() IS
    'the rules of the presets, each with its column of quality() and its bit in check_presets()';

CREATE FUNCTION curate_internal.check_presets(text text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_check_presets'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 2000;
COMMENT ON FUNCTION curate_internal.check_presets(text) IS
    'the hash of a text, and a bit for each rule of the presets that it breaks';

CREATE FUNCTION curate.presets() RETURNS TABLE (preset text, rule text, condition text)
    LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT r.preset, r.rule, format('(curate.quality(text)).%I %s %s', a.attname, r.operator, r.threshold)
    FROM curate_internal.preset_rules() r
         JOIN pg_attribute a ON a.attrelid = 'curate.quality_measures'::regclass AND a.attnum = r.measure
    ORDER BY r.place
$$;
COMMENT ON FUNCTION curate.presets() IS 'the rules of the presets, as conditions for drop_if';
