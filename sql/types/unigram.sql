-- The type unigram

CREATE TYPE curate.unigram;

-- I/O.
CREATE FUNCTION curate_internal.unigram_in(cstring) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_in'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.unigram_out(curate.unigram) RETURNS cstring
    AS 'MODULE_PATHNAME', 'curate_unigram_out'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.unigram_recv(internal) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_recv'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.unigram_send(curate.unigram) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_send'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Stored uncompressed, a large value gives up its header for the price of one chunk.
CREATE TYPE curate.unigram (
    INPUT = curate_internal.unigram_in, OUTPUT = curate_internal.unigram_out,
    RECEIVE = curate_internal.unigram_recv, SEND = curate_internal.unigram_send,
    INTERNALLENGTH = VARIABLE, ALIGNMENT = double, STORAGE = external);
COMMENT ON TYPE curate.unigram IS 'exact word counts, and the tokenizer that made them';

CREATE CAST (curate.unigram AS jsonb) WITH INOUT;
COMMENT ON CAST (curate.unigram AS jsonb) IS 'through the text form';
CREATE CAST (jsonb AS curate.unigram) WITH INOUT;
COMMENT ON CAST (jsonb AS curate.unigram) IS 'through the text form';
CREATE CAST (curate.unigram AS json) WITH INOUT;
COMMENT ON CAST (curate.unigram AS json) IS 'through the text form';
CREATE CAST (json AS curate.unigram) WITH INOUT;
COMMENT ON CAST (json AS curate.unigram) IS 'through the text form';

-- Operators

CREATE FUNCTION curate_internal.equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.not_equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_not_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Hash support.
CREATE FUNCTION curate_internal.hash(curate.unigram) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_hash'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate.add(a curate.unigram, b curate.unigram) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_add'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.add(curate.unigram, curate.unigram) IS 'the counts of both together';

CREATE FUNCTION curate.subtract(a curate.unigram, b curate.unigram) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_subtract'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.subtract(curate.unigram, curate.unigram) IS
    'the counts of a without those of b';

CREATE OPERATOR pg_catalog.= (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.equal,
    COMMUTATOR = OPERATOR(pg_catalog.=), NEGATOR = OPERATOR(pg_catalog.<>),
    RESTRICT = pg_catalog.eqsel, JOIN = pg_catalog.eqjoinsel, HASHES);
COMMENT ON OPERATOR pg_catalog.= (curate.unigram, curate.unigram) IS 'equal';

CREATE OPERATOR pg_catalog.<> (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.not_equal,
    COMMUTATOR = OPERATOR(pg_catalog.<>), NEGATOR = OPERATOR(pg_catalog.=),
    RESTRICT = pg_catalog.neqsel, JOIN = pg_catalog.neqjoinsel);
COMMENT ON OPERATOR pg_catalog.<> (curate.unigram, curate.unigram) IS 'not equal';

CREATE OPERATOR pg_catalog.+ (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate.add);
COMMENT ON OPERATOR pg_catalog.+ (curate.unigram, curate.unigram) IS 'add';

CREATE OPERATOR pg_catalog.- (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate.subtract);
COMMENT ON OPERATOR pg_catalog.- (curate.unigram, curate.unigram) IS 'subtract';

CREATE OPERATOR CLASS curate.unigram_ops DEFAULT FOR TYPE curate.unigram USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 curate_internal.hash(curate.unigram);
COMMENT ON OPERATOR CLASS curate.unigram_ops USING hash IS 'for DISTINCT, GROUP BY and joins';
COMMENT ON OPERATOR FAMILY curate.unigram_ops USING hash IS 'for DISTINCT, GROUP BY and joins';

-- Functions

CREATE FUNCTION curate.to_unigram(text text, tokenizer text DEFAULT 'standard')
    RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_to_unigram'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.to_unigram(text, text) IS 'the word counts of one text';

CREATE FUNCTION curate.total_words(unigram curate.unigram) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_unigram_total_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.total_words(curate.unigram) IS 'the sum of all counts';

CREATE FUNCTION curate.distinct_words(unigram curate.unigram) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_distinct_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.distinct_words(curate.unigram) IS 'the number of different words';

CREATE FUNCTION curate.tokenizer(unigram curate.unigram) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_unigram_tokenizer'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.tokenizer(curate.unigram) IS
    'the name of the tokenizer that made the counts';

CREATE FUNCTION curate.word_count(unigram curate.unigram, word text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_word_count'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION curate.word_count(curate.unigram, text) IS 'the count of one word';

CREATE FUNCTION curate.entropy(unigram curate.unigram) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_entropy'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.entropy(curate.unigram) IS 'entropy in bits per word';

CREATE FUNCTION curate.entries(unigram curate.unigram) RETURNS TABLE (word text, count bigint)
    AS 'MODULE_PATHNAME', 'curate_entries'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.entries(curate.unigram) IS 'the words and their counts, in byte order';
