-- The measures of a text's quality, and the presets' rules over them.

CREATE FUNCTION curate.quality(text text) RETURNS curate.quality_measures
    AS 'MODULE_PATHNAME', 'curate_quality'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;
COMMENT ON FUNCTION curate.quality(text) IS 'the measures of a text that the presets of filter() go by';

CREATE FUNCTION curate.quality(text text, tokenizer text) RETURNS curate.quality_measures
    AS 'MODULE_PATHNAME', 'curate_quality'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;
COMMENT ON FUNCTION curate.quality(text, text) IS 'the same measures, on the words of a tokenizer';

-- One column of quality(), in a form that can be sent to a shard.
CREATE FUNCTION curate_internal.measure(text text, measure integer) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_measure'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;

-- The same, with a tokenizer.
CREATE FUNCTION curate_internal.measure(text text, measure integer, tokenizer text) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_measure'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;

-- These three are no columns of quality(), since stored values of its type must keep their form.
CREATE FUNCTION curate.line_breaks(text text) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN curate_internal.measure(text, 24);
COMMENT ON FUNCTION curate.line_breaks(text) IS 'the breaks between lines that a text has for each word';

CREATE FUNCTION curate.line_breaks(text text, tokenizer text) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN curate_internal.measure(text, 24, tokenizer);
COMMENT ON FUNCTION curate.line_breaks(text, text) IS 'the same, for each word of a tokenizer';

CREATE FUNCTION curate.symbol_chars(text text, tokenizer text DEFAULT 'standard') RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN curate_internal.measure(text, 25, tokenizer);
COMMENT ON FUNCTION curate.symbol_chars(text, text) IS
    'the share of a text''s characters that are punctuation or symbols';

CREATE FUNCTION curate.prose_chars(text text, tokenizer text DEFAULT 'standard') RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN curate_internal.measure(text, 26, tokenizer);
COMMENT ON FUNCTION curate.prose_chars(text, text) IS
    'the share of a text''s characters that are in passages of prose';

-- The rules of the presets, each with its column of quality() and its preset's flag. Some leave out
-- what repeated lines add to their measure, and some pass a text that has enough prose.
CREATE FUNCTION curate_internal.preset_rules()
    RETURNS TABLE (preset text, rule text, measure integer, operator text, threshold float8,
                   flag integer, tokenizer text, beyond_lines boolean, enough_prose float8)
    AS 'MODULE_PATHNAME', 'curate_list_presets'
    LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 50;

-- The hash of a text, and the rules that it breaks, in byte order.
CREATE TYPE curate_internal.broken_rules AS (text_hash uuid, rules text[]);

-- Checks a text against the presets whose flags are set.
CREATE FUNCTION curate_internal.check_presets(text text, flags integer)
    RETURNS curate_internal.broken_rules
    AS 'MODULE_PATHNAME', 'curate_broken_rules'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 2000;

CREATE FUNCTION curate.presets() RETURNS TABLE (preset text, rule text, condition text)
    LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT r.preset, r.rule,
           format(CASE r.measure WHEN 24 THEN 'curate.line_breaks(text%s)'
                                 WHEN 25 THEN 'curate.symbol_chars(text%s)'
                                 ELSE '(curate.quality(text%s)).%I' END,
                  ', ' || quote_literal(r.tokenizer), a.attname)
           || CASE WHEN r.beyond_lines
                   THEN format(' - (curate.quality(text, %L)).repeated_line_chars', r.tokenizer) ELSE '' END
           || format(' %s %s', r.operator, r.threshold)
           || coalesce(' AND curate.prose_chars(text) < ' || r.enough_prose, '')
    FROM curate_internal.preset_rules() WITH ORDINALITY r
         LEFT JOIN pg_attribute a
             ON a.attrelid = 'curate.quality_measures'::regclass AND a.attnum = r.measure
    ORDER BY r.preset DESC, r.ordinality
$$;
COMMENT ON FUNCTION curate.presets() IS 'the rules of the presets, as conditions for drop_if';
