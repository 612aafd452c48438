-- Text. A cost of 1000 is about what a document of a few kilobytes takes.

CREATE FUNCTION curate.words(text text, tokenizer text DEFAULT 'standard') RETURNS text[]
    AS 'MODULE_PATHNAME', 'curate_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.words(text, text) IS 'the words of a text, in order';

CREATE FUNCTION curate.count_words(text text, tokenizer text DEFAULT 'standard') RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_count_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.count_words(text, text) IS 'how many words a text has';

CREATE FUNCTION curate.text_hash(text text) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_text_hash'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 400;
COMMENT ON FUNCTION curate.text_hash(text) IS 'XXH3-128 of a text';
