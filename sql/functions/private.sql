-- Private data in plain text and in JSON.

-- Spans count in characters, those of meta in its ::text form.
CREATE TYPE curate_internal.private_spans AS (
    text_hash uuid, spans int4range[], kinds text[], placeholders text[],
    meta_hash uuid, meta_spans int4range[], meta_kinds text[], meta_placeholders text[]);

-- What is private in a row. It also checks the kinds and the patterns, even if there is no text.
CREATE FUNCTION curate_internal.find_private(text text, meta "any", kinds text[], patterns jsonb)
    RETURNS curate_internal.private_spans
    AS 'MODULE_PATHNAME', 'curate_private_spans'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 500;

CREATE FUNCTION curate.find_private(text text, kinds text[] DEFAULT NULL, patterns jsonb DEFAULT NULL)
    RETURNS TABLE (span int4range, kind text)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 2
BEGIN ATOMIC
    SELECT s.span, s.kind
    FROM curate_internal.find_private(text, NULL::json, kinds, patterns) AS found,
         unnest(found.spans, found.kinds) AS s (span, kind);
END;
COMMENT ON FUNCTION curate.find_private(text, text[], jsonb) IS
    'the spans of a text that redact would replace, in characters counted from 0';
