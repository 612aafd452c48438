\echo Use "CREATE EXTENSION pg_curate" to load this file. \quit

-- Names that start with an underscore are internal, and may change in any release. The exceptions
-- are in records.sql.

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE feature_not_supported USING
            MESSAGE = 'pg_curate needs a database with encoding UTF8',
            DETAIL = pg_catalog.format('This database uses %s.', pg_catalog.getdatabaseencoding()),
            HINT = 'Make one with CREATE DATABASE ... ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;
END
$$;

CREATE SCHEMA curate;
COMMENT ON SCHEMA curate IS 'corpus curation by unigram cross-entropy and by training loss';
GRANT USAGE ON SCHEMA curate TO PUBLIC;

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

CREATE FUNCTION curate._icu_version() RETURNS text
    AS 'MODULE_PATHNAME', 'curate_icu_version'
    LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._icu_version() IS 'version of the ICU library in use';

-- The type unigram

CREATE TYPE curate.unigram;

CREATE FUNCTION curate._unigram_in(cstring) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_in'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_in(cstring) IS 'I/O';

CREATE FUNCTION curate._unigram_out(curate.unigram) RETURNS cstring
    AS 'MODULE_PATHNAME', 'curate_unigram_out'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_out(curate.unigram) IS 'I/O';

CREATE FUNCTION curate._unigram_recv(internal) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_recv'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_recv(internal) IS 'I/O';

CREATE FUNCTION curate._unigram_send(curate.unigram) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_send'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_send(curate.unigram) IS 'I/O';

-- Stored uncompressed, a large value gives up its header for the price of one chunk.
CREATE TYPE curate.unigram (
    INPUT = curate._unigram_in, OUTPUT = curate._unigram_out,
    RECEIVE = curate._unigram_recv, SEND = curate._unigram_send,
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

CREATE FUNCTION curate._equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._equal(curate.unigram, curate.unigram) IS
    'implementation of = operator';

CREATE FUNCTION curate._not_equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_not_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._not_equal(curate.unigram, curate.unigram) IS
    'implementation of <> operator';

CREATE FUNCTION curate._hash(curate.unigram) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_hash'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._hash(curate.unigram) IS 'hash support';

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
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate._equal,
    COMMUTATOR = OPERATOR(pg_catalog.=), NEGATOR = OPERATOR(pg_catalog.<>),
    RESTRICT = pg_catalog.eqsel, JOIN = pg_catalog.eqjoinsel, HASHES);
COMMENT ON OPERATOR pg_catalog.= (curate.unigram, curate.unigram) IS 'equal';

CREATE OPERATOR pg_catalog.<> (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate._not_equal,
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
    OPERATOR 1 pg_catalog.=, FUNCTION 1 curate._hash(curate.unigram);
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

-- Aggregates

CREATE FUNCTION curate._unigram_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate._unigram_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION curate._unigram_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._unigram_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE FUNCTION curate._unigram_final(internal) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._unigram_final(internal) IS 'aggregate final function';

CREATE FUNCTION curate._unigram_agg_step(internal, text) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._unigram_agg_step(internal, text) IS 'aggregate transition function';

CREATE AGGREGATE curate.unigram_agg(text text) (
    SFUNC = curate._unigram_agg_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._unigram_final, COMBINEFUNC = curate._unigram_combine,
    SERIALFUNC = curate._unigram_serialize, DESERIALFUNC = curate._unigram_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_agg(text) IS 'the word counts of all texts';

CREATE FUNCTION curate._unigram_agg_step(internal, text, text) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._unigram_agg_step(internal, text, text) IS
    'aggregate transition function';

CREATE AGGREGATE curate.unigram_agg(text text, tokenizer text) (
    SFUNC = curate._unigram_agg_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._unigram_final, COMBINEFUNC = curate._unigram_combine,
    SERIALFUNC = curate._unigram_serialize, DESERIALFUNC = curate._unigram_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_agg(text, text) IS 'the word counts of all texts';

CREATE FUNCTION curate._unigram_from_counts_step(internal, text, bigint) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_from_counts_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION curate._unigram_from_counts_step(internal, text, bigint) IS
    'aggregate transition function';

CREATE AGGREGATE curate.unigram_from_counts(word text, count bigint) (
    SFUNC = curate._unigram_from_counts_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._unigram_final, COMBINEFUNC = curate._unigram_combine,
    SERIALFUNC = curate._unigram_serialize, DESERIALFUNC = curate._unigram_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_from_counts(text, bigint) IS
    'a unigram of given words and counts';

CREATE FUNCTION curate._unigram_from_counts_step(internal, text, bigint, text) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_from_counts_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION curate._unigram_from_counts_step(internal, text, bigint, text) IS
    'aggregate transition function';

CREATE AGGREGATE curate.unigram_from_counts(word text, count bigint, tokenizer text) (
    SFUNC = curate._unigram_from_counts_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._unigram_final, COMBINEFUNC = curate._unigram_combine,
    SERIALFUNC = curate._unigram_serialize, DESERIALFUNC = curate._unigram_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_from_counts(text, bigint, text) IS
    'a unigram of given words and counts';

CREATE FUNCTION curate._sum_step(internal, curate.unigram) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unigram_sum_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._sum_step(internal, curate.unigram) IS 'aggregate transition function';

CREATE AGGREGATE curate.sum(unigram curate.unigram) (
    SFUNC = curate._sum_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._unigram_final, COMBINEFUNC = curate._unigram_combine,
    SERIALFUNC = curate._unigram_serialize, DESERIALFUNC = curate._unigram_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.sum(curate.unigram) IS 'the counts of all inputs together';

CREATE FUNCTION curate._blend_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._blend_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate._blend_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_blend_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._blend_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION curate._blend_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._blend_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE FUNCTION curate._blend_final(internal) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_blend_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._blend_final(internal) IS 'aggregate final function';

CREATE FUNCTION curate._blend_step(internal, curate.unigram, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._blend_step(internal, curate.unigram, float8) IS
    'aggregate transition function';

CREATE AGGREGATE curate.blend(unigram curate.unigram, weight float8) (
    SFUNC = curate._blend_step, STYPE = internal, SSPACE = 1048576,
    FINALFUNC = curate._blend_final, COMBINEFUNC = curate._blend_combine,
    SERIALFUNC = curate._blend_serialize, DESERIALFUNC = curate._blend_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.blend(curate.unigram, float8) IS
    'a target in which each input has its weight, whatever its size';

-- The type imprint

CREATE TYPE curate.imprint;

CREATE FUNCTION curate._imprint_in(cstring) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_in'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_in(cstring) IS 'I/O';

CREATE FUNCTION curate._imprint_out(curate.imprint) RETURNS cstring
    AS 'MODULE_PATHNAME', 'curate_imprint_out'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_out(curate.imprint) IS 'I/O';

CREATE FUNCTION curate._imprint_recv(internal) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_recv'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_recv(internal) IS 'I/O';

CREATE FUNCTION curate._imprint_send(curate.imprint) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_send'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_send(curate.imprint) IS 'I/O';

CREATE TYPE curate.imprint (
    INPUT = curate._imprint_in, OUTPUT = curate._imprint_out,
    RECEIVE = curate._imprint_recv, SEND = curate._imprint_send,
    INTERNALLENGTH = VARIABLE, ALIGNMENT = double, STORAGE = extended);
COMMENT ON TYPE curate.imprint IS 'a corpus''s counts of one target''s words';

CREATE CAST (curate.imprint AS jsonb) WITH INOUT;
COMMENT ON CAST (curate.imprint AS jsonb) IS 'through the text form';
CREATE CAST (jsonb AS curate.imprint) WITH INOUT;
COMMENT ON CAST (jsonb AS curate.imprint) IS 'through the text form';
CREATE CAST (curate.imprint AS json) WITH INOUT;
COMMENT ON CAST (curate.imprint AS json) IS 'through the text form';
CREATE CAST (json AS curate.imprint) WITH INOUT;
COMMENT ON CAST (json AS curate.imprint) IS 'through the text form';

-- Operators

CREATE FUNCTION curate._equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._equal(curate.imprint, curate.imprint) IS
    'implementation of = operator';

CREATE FUNCTION curate._not_equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_not_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._not_equal(curate.imprint, curate.imprint) IS
    'implementation of <> operator';

CREATE FUNCTION curate._hash(curate.imprint) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_hash'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._hash(curate.imprint) IS 'hash support';

CREATE FUNCTION curate.add(a curate.imprint, b curate.imprint) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_add'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.add(curate.imprint, curate.imprint) IS 'the counts of both together';

CREATE FUNCTION curate.subtract(a curate.imprint, b curate.imprint) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_subtract'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.subtract(curate.imprint, curate.imprint) IS
    'the counts of a without those of b';

CREATE OPERATOR pg_catalog.= (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate._equal,
    COMMUTATOR = OPERATOR(pg_catalog.=), NEGATOR = OPERATOR(pg_catalog.<>),
    RESTRICT = pg_catalog.eqsel, JOIN = pg_catalog.eqjoinsel, HASHES);
COMMENT ON OPERATOR pg_catalog.= (curate.imprint, curate.imprint) IS 'equal';

CREATE OPERATOR pg_catalog.<> (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate._not_equal,
    COMMUTATOR = OPERATOR(pg_catalog.<>), NEGATOR = OPERATOR(pg_catalog.=),
    RESTRICT = pg_catalog.neqsel, JOIN = pg_catalog.neqjoinsel);
COMMENT ON OPERATOR pg_catalog.<> (curate.imprint, curate.imprint) IS 'not equal';

CREATE OPERATOR pg_catalog.+ (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate.add);
COMMENT ON OPERATOR pg_catalog.+ (curate.imprint, curate.imprint) IS 'add';

CREATE OPERATOR pg_catalog.- (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate.subtract);
COMMENT ON OPERATOR pg_catalog.- (curate.imprint, curate.imprint) IS 'subtract';

CREATE OPERATOR CLASS curate.imprint_ops DEFAULT FOR TYPE curate.imprint USING hash AS
    OPERATOR 1 pg_catalog.=, FUNCTION 1 curate._hash(curate.imprint);
COMMENT ON OPERATOR CLASS curate.imprint_ops USING hash IS 'for DISTINCT, GROUP BY and joins';
COMMENT ON OPERATOR FAMILY curate.imprint_ops USING hash IS 'for DISTINCT, GROUP BY and joins';

-- Functions

CREATE FUNCTION curate.to_imprint(corpus curate.unigram, target curate.unigram)
    RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_to_imprint'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.to_imprint(curate.unigram, curate.unigram) IS
    'a corpus as one target sees it';

CREATE FUNCTION curate.total_words(imprint curate.imprint) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_imprint_total_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.total_words(curate.imprint) IS 'the number of words in the corpus';

CREATE FUNCTION curate.uce(imprint curate.imprint) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_imprint_uce'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.uce(curate.imprint) IS 'unigram cross-entropy in bits';

CREATE FUNCTION curate.uce(corpus curate.unigram, target curate.unigram) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_unigram_uce'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.uce(curate.unigram, curate.unigram) IS 'unigram cross-entropy in bits';

CREATE FUNCTION curate.uce_stats(
    imprint curate.imprint,
    OUT uce float8,
    OUT kl float8,
    OUT target_entropy float8,
    OUT missing_share float8,
    OUT corpus_words bigint,
    OUT target_words bigint)
    AS 'MODULE_PATHNAME', 'curate_uce_stats'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.uce_stats(curate.imprint) IS
    'unigram cross-entropy and the figures behind it';

CREATE FUNCTION curate.uce_terms(imprint curate.imprint)
    RETURNS TABLE (word text, target_share float8, corpus_share float8, bits float8,
                   excess_bits float8)
    AS 'MODULE_PATHNAME', 'curate_uce_terms'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate.uce_terms(curate.imprint) IS
    'each target word''s part of UCE and of KL';

CREATE FUNCTION curate.uce_delta(text text, imprint curate.imprint) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_uce_delta'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.uce_delta(text, curate.imprint) IS
    'the change in UCE if a text left the corpus';

-- Aggregates

CREATE FUNCTION curate._imprint_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_imprint_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate._imprint_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION curate._imprint_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_imprint_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._imprint_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE FUNCTION curate._imprint_final(internal) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._imprint_final(internal) IS 'aggregate final function';

CREATE FUNCTION curate._uce_final(internal) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_uce_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._uce_final(internal) IS 'aggregate final function';

CREATE FUNCTION curate._imprint_agg_step(internal, text, curate.unigram) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_imprint_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._imprint_agg_step(internal, text, curate.unigram) IS
    'aggregate transition function';

CREATE AGGREGATE curate.imprint_agg(text text, target curate.unigram) (
    SFUNC = curate._imprint_agg_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._imprint_final, COMBINEFUNC = curate._imprint_combine,
    SERIALFUNC = curate._imprint_serialize, DESERIALFUNC = curate._imprint_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.imprint_agg(text, curate.unigram) IS
    'all texts as one target sees them';

CREATE AGGREGATE curate.uce_agg(text text, target curate.unigram) (
    SFUNC = curate._imprint_agg_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._uce_final, COMBINEFUNC = curate._imprint_combine,
    SERIALFUNC = curate._imprint_serialize, DESERIALFUNC = curate._imprint_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.uce_agg(text, curate.unigram) IS
    'unigram cross-entropy of all texts, in bits';

CREATE FUNCTION curate._sum_step(internal, curate.imprint) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_imprint_sum_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._sum_step(internal, curate.imprint) IS 'aggregate transition function';

CREATE AGGREGATE curate.sum(imprint curate.imprint) (
    SFUNC = curate._sum_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._imprint_final, COMBINEFUNC = curate._imprint_combine,
    SERIALFUNC = curate._imprint_serialize, DESERIALFUNC = curate._imprint_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.sum(curate.imprint) IS 'the counts of all inputs together';

-- Names, columns and targets of the relations that users hand in

CREATE FUNCTION curate._name(relation regclass) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT pg_catalog.format('%I.%I', n.nspname, c.relname)
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = relation);
COMMENT ON FUNCTION curate._name(regclass) IS 'a relation''s qualified and quoted name';

CREATE FUNCTION curate._columns(relation regclass)
    RETURNS TABLE (place smallint, name text, type text, base_type regtype)
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE c AS (
        SELECT attnum, attname, atttypid AS base_type,
               format_type(atttypid, atttypmod)
               || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation::text, '') AS type
        FROM pg_catalog.pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, t.typbasetype, c.type
        FROM c JOIN pg_catalog.pg_type t ON t.oid = c.base_type AND t.typtype = 'd')
    SELECT attnum, attname::text COLLATE "default", c.type, c.base_type::regtype
    FROM c JOIN pg_catalog.pg_type t ON t.oid = c.base_type AND t.typtype <> 'd'
$$;
COMMENT ON FUNCTION curate._columns(regclass) IS 'a relation''s columns, with their types as DDL';

CREATE FUNCTION curate._has_column(relation regclass, column_name text) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN EXISTS (SELECT FROM curate._columns(relation) c WHERE c.name = column_name);
COMMENT ON FUNCTION curate._has_column(regclass, text) IS 'does a relation have this column?';

CREATE FUNCTION curate._check_column(relation regclass, column_name text, types regtype[])
    RETURNS text
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_column record;
BEGIN
    SELECT * INTO found_column FROM curate._columns(relation) c WHERE c.name = column_name;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of relation %s does not exist', column_name, relation),
            DETAIL = (SELECT format('Its columns are: %s.',
                                    string_agg(c.name, ', ' ORDER BY c.place))
                      FROM curate._columns(relation) c);
    ELSIF found_column.base_type <> ALL (types) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of relation %s has type %s',
                             column_name, relation, found_column.base_type),
            HINT = format('Use a column of one of these types: %s.', array_to_string(types, ', '));
    END IF;
    RETURN found_column.type;
END
$$;
COMMENT ON FUNCTION curate._check_column(regclass, text, regtype[]) IS
    'a column''s type, which must be one of those given unless they are NULL';

CREATE FUNCTION curate._check_key(relation regclass, column_name text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN curate._check_column(relation, column_name,
                                '{bigint, integer, smallint, text, varchar, uuid}');
COMMENT ON FUNCTION curate._check_key(regclass, text) IS 'the type of a column that can be a key';

CREATE FUNCTION curate._check_unique(relation regclass, column_name text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key text;
    copies bigint;
BEGIN
    EXECUTE format('SELECT r.%1$I::text AS key, count(*) AS copies FROM %2$s r GROUP BY r.%1$I
                    HAVING count(*) > 1 OR r.%1$I IS NULL ORDER BY r.%1$I NULLS FIRST LIMIT 1',
                   column_name, relation) INTO key, copies;
    IF copies IS NULL THEN
        RETURN;
    ELSIF key IS NULL THEN
        RAISE not_null_violation USING
            MESSAGE = 'corpus has a NULL key',
            HINT = 'Name a unique column without NULLs in id_column.';
    END IF;
    RAISE unique_violation USING
        MESSAGE = format('corpus has %s rows with key %s', copies, key),
        HINT = 'Name a unique column without NULLs in id_column.';
END
$$;
COMMENT ON FUNCTION curate._check_unique(regclass, text) IS 'refuses a repeated or NULL key';

CREATE FUNCTION curate._is_temporary(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT c.relpersistence = 't' FROM pg_catalog.pg_class c WHERE c.oid = relation);
COMMENT ON FUNCTION curate._is_temporary(regclass) IS 'is a relation temporary?';

CREATE FUNCTION curate._new_name(
    given text, suffix text, default_schema text, OUT schema_name text, OUT relation_name text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts text[];
BEGIN
    BEGIN
        parts := parse_ident(given);
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF parts IS NULL OR cardinality(parts) > 2 THEN
        RAISE invalid_name USING
            MESSAGE = format('%L is not a valid name for a relation', given),
            HINT = 'Write it as in SQL: name, schema.name, or "Any Name" in double quotes.';
    END IF;

    relation_name := parts[cardinality(parts)];
    schema_name := CASE cardinality(parts) WHEN 2 THEN parts[1] ELSE default_schema END;
    IF schema_name IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'no schema has been selected to create in';
    ELSIF octet_length(relation_name || suffix)
        > current_setting('max_identifier_length')::integer THEN
        RAISE name_too_long USING
            MESSAGE = format('name "%s" is too long', relation_name),
            DETAIL = format('With "%s" it must fit in %s bytes.',
                            suffix, current_setting('max_identifier_length'));
    END IF;
END
$$;
COMMENT ON FUNCTION curate._new_name(text, text, text) IS
    'parses the name of a relation to make, which must leave room for a suffix';

CREATE VIEW curate._view_inputs AS
    SELECT DISTINCT r.ev_class AS view, d.refobjid AS input
    FROM pg_catalog.pg_rewrite r
    JOIN pg_catalog.pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
    JOIN pg_catalog.pg_depend d
        ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
        AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid <> r.ev_class;
COMMENT ON VIEW curate._view_inputs IS 'the relations that each view reads';
GRANT SELECT ON curate._view_inputs TO PUBLIC;

CREATE FUNCTION curate._lineage(start regclass) RETURNS TABLE (relation regclass, depth integer)
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE walk (relation, depth) AS (
        SELECT start::oid, 0
        UNION
        -- Views can be made to read each other in a circle, so the depth has a bound.
        SELECT i.input, w.depth + 1
        FROM walk w JOIN curate._view_inputs i ON i.view = w.relation
        WHERE w.depth < 1000)
    SELECT w.relation::regclass, max(w.depth) FROM walk w GROUP BY w.relation
$$;
COMMENT ON FUNCTION curate._lineage(regclass) IS 'a relation and all that it reads through views';

CREATE FUNCTION curate._target(target regclass, tokenizer text) RETURNS curate.unigram
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unigrams text[] := ARRAY(SELECT c.name FROM curate._columns(target) c
                             WHERE c.base_type = 'curate.unigram'::regtype ORDER BY c.place);
    words curate.unigram;
    nothing curate.unigram := curate.to_unigram('', coalesce(tokenizer, 'standard'));
BEGIN
    IF target IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'target cannot be NULL';
    ELSIF cardinality(unigrams) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('target %s has more than one column of type unigram', target),
            HINT = 'Make a view that selects one of them.';
    ELSIF cardinality(unigrams) = 1 THEN
        EXECUTE format('SELECT curate.sum(t.%I::curate.unigram) FROM %s t', unigrams[1], target)
            INTO words;
    ELSE
        PERFORM curate._check_column(target, 'text', '{text, varchar}');
        EXECUTE format('SELECT curate.unigram_agg(t.text::text, %L::text) FROM %s t',
                       curate.tokenizer(nothing), target) INTO words;
    END IF;
    -- Adding nothing makes sure that the tokenizers agree.
    RETURN coalesce(CASE WHEN tokenizer IS NULL THEN words ELSE curate.add(words, nothing) END,
                    nothing);
END
$$;
COMMENT ON FUNCTION curate._target(regclass, text) IS 'the words of a target relation';

-- Routing and mixtures

CREATE FUNCTION curate.route(prompt text, domains regclass, smoothing text DEFAULT 'pooled')
    RETURNS TABLE (name text, uce float8, margin float8)
    AS 'MODULE_PATHNAME', 'curate_route'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 20;
COMMENT ON FUNCTION curate.route(text, regclass, text) IS 'ranks domains for a prompt, best first';

CREATE FUNCTION curate._domains_tokenizer(domains regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_domains_tokenizer'
    LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION curate._domains_tokenizer(regclass) IS 'the tokenizer of all the domains';

CREATE FUNCTION curate._mixture(domains regclass, target curate.unigram)
    RETURNS TABLE (name text, weight float8, uce float8)
    AS 'MODULE_PATHNAME', 'curate_mixture'
    LANGUAGE c STABLE STRICT ROWS 20;
COMMENT ON FUNCTION curate._mixture(regclass, curate.unigram) IS 'the arithmetic of mixture';

CREATE FUNCTION curate.mixture(domains regclass, target regclass)
    RETURNS TABLE (name text, weight float8, uce float8)
    LANGUAGE sql STABLE STRICT ROWS 20
BEGIN ATOMIC
    SELECT *
    FROM curate._mixture(domains, curate._target(target, curate._domains_tokenizer(domains)));
END;
COMMENT ON FUNCTION curate.mixture(regclass, regclass) IS
    'the weights of the domains that serve a target best';

-- Losses, and the rule that prunes by them

CREATE FUNCTION curate.keep_probability(
    loss float8, quantile numeric, method text DEFAULT 'flatten',
    min_probability numeric DEFAULT 0.25)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_keep_probability'
    LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate.keep_probability(float8, numeric, text, numeric) IS
    'the chance that pruning keeps a row, among the losses of its partition';

CREATE FUNCTION curate.fact_capacity(
    parameters float8, bits_per_fact float8, bits_per_parameter float8 DEFAULT 2)
    RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF least(parameters, bits_per_fact, bits_per_parameter) <= 0
        OR greatest(parameters, bits_per_fact, bits_per_parameter) >= 'Infinity'
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'parameters, bits_per_fact and bits_per_parameter must be finite and above 0';
    END IF;
    RETURN round(parameters * bits_per_parameter / bits_per_fact)::bigint;
END
$$;
COMMENT ON FUNCTION curate.fact_capacity(float8, float8, float8) IS
    'about how many facts a model can hold';

CREATE FUNCTION curate._create_loss_table(
    corpus regclass, name text, default_schema text, id_column text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_type text := curate._check_key(corpus, id_column);
    parsed record := curate._new_name(name, '_trajectories', default_schema);
    losses text := format('%I.%I', parsed.schema_name, parsed.relation_name);
BEGIN
    -- No unique key: a repeated row must not fail a training job, and readers count it once.
    EXECUTE format($ddl$
        CREATE TABLE %1$s (
            run text NOT NULL,
            step bigint NOT NULL,
            id %2$s NOT NULL,
            span int4range CONSTRAINT span_is_bounded
                CHECK (NOT (isempty(span) OR lower_inf(span) OR upper_inf(span))
                       AND lower(span) >= 0),
            loss float8 NOT NULL CONSTRAINT loss_is_finite_and_not_negative
                CHECK (loss >= 0 AND loss < 'Infinity'),
            tokens integer CONSTRAINT tokens_are_not_negative CHECK (tokens >= 0),
            text_hash uuid);
        CREATE INDEX ON %1$s (run, step);
        COMMENT ON COLUMN %1$s.loss IS 'the sum of the token losses, in nats';

        CREATE VIEW %3$I.%4$I AS
        SELECT run, id, span, first_step, last_step, steps, first_loss, last_loss, mean_loss, slope,
               CASE WHEN last_loss < 700 THEN exp(-last_loss) ELSE 0 END AS memorised
        FROM (SELECT run, id, span, min(step) AS first_step, max(step) AS last_step,
                     count(*) AS steps,
                     (array_agg(loss ORDER BY step))[1] AS first_loss,
                     (array_agg(loss ORDER BY step DESC))[1] AS last_loss,
                     avg(loss) AS mean_loss, regr_slope(loss, step::float8) AS slope
              FROM (SELECT run, id, span, step, min(loss) AS loss FROM %1$s
                    GROUP BY run, id, span, step) once
              GROUP BY run, id, span) trajectories
        $ddl$, losses, key_type, parsed.schema_name, parsed.relation_name || '_trajectories');
    RETURN losses::regclass;
END
$$;
COMMENT ON FUNCTION curate._create_loss_table(regclass, text, text, text) IS
    'makes a loss table in a given schema';

CREATE FUNCTION curate.create_loss_table(corpus regclass, name text, id_column text DEFAULT 'id')
    RETURNS regclass
    LANGUAGE sql
    RETURN curate._create_loss_table(corpus, name, pg_catalog.current_schema()::text, id_column);
COMMENT ON FUNCTION curate.create_loss_table(regclass, text, text) IS
    'makes a table for a corpus''s losses, and a view of their trajectories';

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

-- The start of every operation: its arguments are checked, and its output is claimed

CREATE TYPE curate._job AS (
    operation text,
    corpus regclass,
    arguments jsonb,
    id_column text,
    text_column text,
    schema_name text,
    view_name text,
    table_name text,        -- where the operation puts its decisions, in that schema
    unlogged boolean,
    old_view regclass,      -- what is being replaced, if anything
    old_decisions regclass);
COMMENT ON TYPE curate._job IS 'an operation under way';

CREATE FUNCTION curate._option(job curate._job, name text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.arguments ->> name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s cannot be NULL', name);
    END IF;
    RETURN job.arguments ->> name;
END
$$;
COMMENT ON FUNCTION curate._option(curate._job, text) IS 'an option that must not be NULL';

CREATE FUNCTION curate._choice(job curate._job, name text, choices text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value text := curate._option(job, name);
BEGIN
    IF value <> ALL (choices) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown %s "%s"', name, value),
            HINT = format('Use "%s".', array_to_string(choices, '" or "'));
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate._choice(curate._job, text, text[]) IS 'an option with a few values';

CREATE FUNCTION curate._positive(job curate._job, name text, most numeric) RETURNS numeric
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value numeric := curate._option(job, name)::numeric;
BEGIN
    IF value <= 0 OR value > most THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be above 0%s, not %s', name, ' and at most ' || most, value);
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate._positive(curate._job, text, numeric) IS
    'an option above zero, with an upper limit unless that is NULL';

CREATE FUNCTION curate._one_of(job curate._job, names text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given text[] := ARRAY(SELECT n FROM unnest(names) n WHERE job.arguments ->> n IS NOT NULL);
BEGIN
    IF cardinality(given) <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s needs exactly one of %s',
                             job.operation, array_to_string(names, ', '));
    END IF;
    RETURN given[1];
END
$$;
COMMENT ON FUNCTION curate._one_of(curate._job, text[]) IS 'which of several options was given';

CREATE FUNCTION curate._bytes(value anyelement) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._bytes(anyelement) IS 'a key or group, the same on every node';

CREATE FUNCTION curate._group_sql(job curate._job) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN (job).arguments ->> 'group_by' IS NULL THEN 'NULL::bytea'
                ELSE pg_catalog.format('curate._bytes(s.%I)', (job).arguments ->> 'group_by') END;
COMMENT ON FUNCTION curate._group_sql(curate._job) IS 'SQL for the group of a row of the corpus s';

CREATE FUNCTION curate._create_decisions(job curate._job, query text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('CREATE %s TABLE %I.%I AS %s', CASE WHEN job.unlogged THEN 'UNLOGGED' END,
                   job.schema_name, job.table_name, query);
END
$$;
COMMENT ON FUNCTION curate._create_decisions(curate._job, text) IS
    'makes the decisions of an operation that is one query';

CREATE FUNCTION curate._check_corpus(job curate._job) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    corpus pg_catalog.pg_class;
BEGIN
    SELECT * INTO corpus FROM pg_catalog.pg_class c WHERE c.oid = job.corpus;
    IF corpus.relkind IS NULL OR corpus.relkind NOT IN ('r', 'p', 'v', 'm', 'f')
        OR curate._record(job.corpus) IS NOT NULL
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s cannot be a corpus', coalesce(job.corpus::text, 'NULL')),
            HINT = 'Give a table or view of documents, or the view that an operation made.';
    ELSIF corpus.relrowsecurity AND current_setting('server_version_num')::integer < 150000 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('corpus %s has row security', job.corpus),
            DETAIL = 'Before PostgreSQL 15, the output would show every reader its owner''s rows.';
    ELSIF corpus.relpersistence = 't' AND job.schema_name <> 'pg_temp' THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('output of temporary corpus %s must be temporary too', job.corpus),
            HINT = 'Leave the schema out of the output''s name.';
    END IF;

    PERFORM curate._check_key(job.corpus, job.id_column);
    PERFORM curate._check_column(job.corpus, job.text_column, '{text, varchar}');
    IF job.arguments ->> 'group_by' IS NOT NULL THEN
        PERFORM curate._check_column(job.corpus, job.arguments ->> 'group_by', NULL);
    END IF;
END
$$;
COMMENT ON FUNCTION curate._check_corpus(curate._job) IS 'refuses a corpus that cannot be used';

CREATE FUNCTION curate._lock_output(schema_name text, view_name text) RETURNS void
    LANGUAGE sql
    RETURN pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended(
        pg_catalog.format('pg_curate %I.%I',
                          CASE schema_name WHEN 'pg_temp' THEN pg_catalog.pg_backend_pid()::text
                               ELSE schema_name END, view_name), 0));
COMMENT ON FUNCTION curate._lock_output(text, text) IS
    'makes writers of one name take turns, even before it exists';

CREATE FUNCTION curate._claim_output(job curate._job, replace boolean) RETURNS curate._job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    namespace oid := CASE job.schema_name WHEN 'pg_temp' THEN pg_my_temp_schema()
                     ELSE quote_ident(job.schema_name)::regnamespace::oid END;
    namesake regclass;
BEGIN
    PERFORM curate._lock_output(job.schema_name, job.view_name);
    job.table_name := job.view_name || '_decisions';
    job.unlogged := false;
    job.old_view := (SELECT c.oid FROM pg_catalog.pg_class c
                     WHERE c.relnamespace = namespace AND c.relname = job.view_name);
    namesake := coalesce(job.old_view, (SELECT c.oid FROM pg_catalog.pg_class c
                                        WHERE c.relnamespace = namespace
                                          AND c.relname = job.table_name));
    IF namesake IS NULL THEN
        RETURN job;
    ELSIF job.old_view IS NOT NULL THEN
        job.old_decisions := (SELECT s.decisions FROM curate.selections s
                              WHERE s.output = namesake);
    ELSIF curate._is_orphan(namesake) THEN
        job.old_decisions := namesake;
    END IF;

    IF job.old_decisions IS NULL OR replace IS NOT TRUE THEN
        RAISE duplicate_table USING
            MESSAGE = format('relation %s already exists', namesake),
            HINT = CASE WHEN job.old_decisions IS NULL
                        THEN 'It is not an output of that name, so choose another name.'
                        ELSE 'Pass replace => true to replace it.' END;
    ELSIF EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.oid IN (job.old_view, job.old_decisions)
                  AND NOT pg_has_role(c.relowner, 'USAGE'))
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', namesake);
    ELSIF EXISTS (SELECT FROM curate._lineage(job.corpus) l
                  WHERE l.relation IN (job.old_view, job.old_decisions))
    THEN
        RAISE invalid_recursion USING
            MESSAGE = format('corpus %s depends on the output %s', job.corpus, namesake),
            HINT = 'Give the output another name.';
    END IF;

    -- This mode stops other writers and lets readers by.
    EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', job.old_decisions);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
        AND curate._latest_comment(job.old_decisions)
            IS DISTINCT FROM obj_description(job.old_decisions, 'pg_class')
    THEN
        RAISE serialization_failure USING
            MESSAGE = format('%s was replaced after this transaction began', namesake);
    END IF;

    -- The new decisions go to a table of their own, from which only the differences are copied.
    job.table_name := format('pg_curate_%s', job.old_decisions::oid);
    job.unlogged := job.schema_name <> 'pg_temp';
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate._claim_output(curate._job, boolean) IS
    'locks an output, and finds what it replaces';

CREATE FUNCTION curate._begin(
    operation text, corpus regclass, output text, default_schema text, replace boolean,
    arguments jsonb)
    RETURNS curate._job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job curate._job;
BEGIN
    job.operation := operation;
    job.corpus := corpus;
    job.arguments := arguments;
    job.id_column := curate._option(job, 'id_column');
    job.text_column := curate._option(job, 'text_column');
    SELECT * INTO job.schema_name, job.view_name
    FROM curate._new_name(output, '_decisions',
                          CASE WHEN curate._is_temporary(corpus) THEN 'pg_temp'
                               ELSE default_schema END);
    IF job.schema_name = pg_my_temp_schema()::regnamespace::text THEN
        job.schema_name := 'pg_temp';
    END IF;

    PERFORM curate._check_corpus(job);
    IF job.schema_name <> 'pg_temp' AND NOT has_schema_privilege(job.schema_name, 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for schema %I', job.schema_name);
    END IF;
    job := curate._claim_output(job, replace);
    -- The view reads every column, so find out now if the caller may not.
    EXECUTE format('SELECT s.* FROM %s s WHERE false', corpus);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate._begin(text, regclass, text, text, boolean, jsonb) IS
    'starts an operation';

-- Keeping the passes of uce_filter on the shards, and saying so when that cannot be done

CREATE FUNCTION curate._leaves(relation regclass) RETURNS oid[]
    LANGUAGE sql STABLE STRICT
    RETURN coalesce((SELECT pg_catalog.array_agg(t.relid::oid)
                     FROM pg_catalog.pg_partition_tree(relation) t WHERE t.isleaf),
                    ARRAY[relation::oid]);
COMMENT ON FUNCTION curate._leaves(regclass) IS 'the lowest partitions, or the relation itself';

CREATE FUNCTION curate._report_fetching(source text, remedy text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE USING
        MESSAGE = format('each pass fetches the text from %s', source),
        HINT = format('To score it there, %s.', remedy);
END
$$;
COMMENT ON FUNCTION curate._report_fetching(text, text) IS 'says that text crosses the network';

-- postgres_fdw sends an aggregate to a shard only if the query names the foreign table itself.
CREATE FUNCTION curate._scans(job curate._job) RETURNS TABLE (relation regclass, remote boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaves oid[] := curate._leaves(job.corpus);
    scanned oid[] := ARRAY[job.corpus::oid];
    shards text := format('the shards of %s', job.corpus);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves)) THEN
        PERFORM curate._report_fetching(shards, 'filter the partitioned table, and not a view')
        WHERE EXISTS (SELECT FROM curate._lineage(job.corpus) l
                      JOIN pg_catalog.pg_foreign_table f
                        ON f.ftrelid = ANY (curate._leaves(l.relation)));
    -- A partition read by its own name obeys its own rules, and not its parent's.
    ELSIF leaves <> scanned
        AND EXISTS (SELECT FROM unnest(leaves || scanned) r
                    WHERE NOT has_table_privilege(r, 'SELECT') OR row_security_active(r))
    THEN
        PERFORM curate._report_fetching(
            shards, 'you need SELECT on each partition, and no row security');
    ELSE
        scanned := leaves;
        PERFORM curate._report_fetching(format('server "%s"', s.srvname),
                                        'add pg_curate to the server''s option "extensions"')
        FROM pg_catalog.pg_foreign_server s
        WHERE s.oid IN (SELECT f.ftserver FROM pg_catalog.pg_foreign_table f
                        WHERE f.ftrelid = ANY (leaves))
          AND NOT EXISTS (SELECT FROM unnest(s.srvoptions) o
                          WHERE o ~ '^extensions=.*\mpg_curate\M');
        PERFORM curate._report_fetching(shards, format('give column %I a built-in type', a.attname))
        FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = job.corpus AND t.typnamespace <> 'pg_catalog'::regnamespace
          AND a.attname::text IN (job.id_column, job.text_column, job.arguments ->> 'group_by');
    END IF;
    RETURN QUERY SELECT c.oid::regclass, c.relkind = 'f' FROM pg_catalog.pg_class c
                 WHERE c.oid = ANY (scanned) ORDER BY c.oid;
END
$$;
COMMENT ON FUNCTION curate._scans(curate._job) IS 'the relations through which to read a corpus';

-- The operation uce_filter. Its driver is src/ops/uce_filter.c.

CREATE FUNCTION curate._tally_step(internal, bytea, bytea, text, bytea) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._tally_step(internal, bytea, bytea, text, bytea) IS
    'aggregate transition function';

CREATE FUNCTION curate._tally_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate._tally_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_tally_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_serialize(internal) IS 'aggregate serial and final function';

CREATE FUNCTION curate._tally_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE AGGREGATE curate._tally(key bytea, grp bytea, text text, plan bytea) (
    SFUNC = curate._tally_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._tally_serialize, COMBINEFUNC = curate._tally_combine,
    SERIALFUNC = curate._tally_serialize, DESERIALFUNC = curate._tally_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate._tally(bytea, bytea, text, bytea) IS
    'the counts or the histogram of the units that survive a plan';

CREATE FUNCTION curate._candidates(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_candidates'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._candidates(bytea, bytea, text, bytea) IS
    'the units of a document that lie near the cut';

CREATE FUNCTION curate._verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_verdict'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._verdict(bytea, bytea, text, bytea) IS
    'what a finished plan decides about a document';

CREATE FUNCTION curate._drive_filter(
    job curate._job, target curate.unigram, tally_sql text, candidates_sql text, verdict_sql text,
    by_line boolean, greedy boolean, rounds integer, budget_name text, budget numeric,
    OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_uce_filter'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate._drive_filter(
    curate._job, curate.unigram, text, text, text, boolean, boolean, integer, text, numeric) IS
    'runs the passes of uce_filter';

CREATE FUNCTION curate._uce_filter(
    job curate._job, OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate._one_of(job, '{keep, keep_words, keep_units}');
    budget numeric := curate._positive(job, budget_name,
                                       CASE budget_name WHEN 'keep_words' THEN 1e18 ELSE 1 END);
    by_line boolean := curate._choice(job, 'unit', '{line, document}') = 'line';
    greedy boolean := curate._choice(job, 'method', '{greedy, one_shot}') = 'greedy';
    rounds integer := curate._positive(job, 'rounds', 100)::integer;
    call text := format('(curate._bytes(s.%I), %s, s.%I::text, $1)',
                        job.id_column, curate._group_sql(job), job.text_column);
    -- A function in a plain select list stays here. Inside an aggregate it goes to the shard.
    per_row text[] := ARRAY[
        'SELECT s.%1$I, curate.%2$s FROM %3$s s',
        'SELECT s.%1$I, string_agg(curate.%2$s, ''''::bytea) FROM %3$s s GROUP BY s.%1$I
         HAVING string_agg(curate.%2$s, ''''::bytea) IS NOT NULL'];
    passes record;
BEGIN
    IF greedy AND budget_name = 'keep_units' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'keep_units needs method => ''one_shot''',
            HINT = 'The greedy method takes a budget in words: keep or keep_words.';
    END IF;

    SELECT string_agg(format('SELECT curate._tally%s FROM %s s', call, s.relation),
                      ' UNION ALL ') AS tally,
           string_agg(format(per_row[1 + s.remote::integer],
                             job.id_column, '_candidates' || call, s.relation),
                      ' UNION ALL ') AS candidates,
           string_agg(format(per_row[1 + s.remote::integer],
                             job.id_column, '_verdict' || call, s.relation),
                      ' UNION ALL ') AS verdict
    INTO passes FROM curate._scans(job) s;

    -- One statement, so the target and every pass share one snapshot.
    SELECT * INTO uce_before, uce_after, threshold FROM curate._drive_filter(
        job, curate._target(curate._option(job, 'target')::regclass, job.arguments ->> 'tokenizer'),
        passes.tally, passes.candidates, passes.verdict, by_line, greedy, rounds,
        budget_name, budget);
END
$$;
COMMENT ON FUNCTION curate._uce_filter(curate._job) IS 'makes the decisions of uce_filter';

-- The operation prune. Its driver is src/ops/prune.c.

CREATE FUNCTION curate._drive_prune(
    job curate._job, query text, by_span boolean, by_capacity boolean, amount numeric,
    last_steps integer, method text, min_probability float8, per_token boolean,
    keep_unscored boolean, seed bigint)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_prune'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate._drive_prune(
    curate._job, text, boolean, boolean, numeric, integer, text, float8,
    boolean, boolean, bigint) IS
    'ranks the losses, and applies the rule';

CREATE FUNCTION curate._chosen_losses(job curate._job, OUT query text, OUT by_span boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    losses regclass := curate._option(job, 'losses')::regclass;
    run text := job.arguments ->> 'run';
    step bigint := (job.arguments ->> 'step')::bigint;
    all_losses bigint;
    span_losses bigint;
    first_run text;
    last_run text;
BEGIN
    PERFORM curate._check_column(losses, 'id', CASE
        WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype) THEN '{text, varchar}'
        WHEN c.base_type = 'uuid'::regtype THEN '{uuid}'
        ELSE '{bigint, integer, smallint}' END::regtype[])
    FROM curate._columns(job.corpus) c WHERE c.name = job.id_column;
    PERFORM curate._check_column(losses, 'loss',
                                 '{float8, real, numeric, bigint, integer, smallint}');
    PERFORM curate._check_column(losses, needed.name, NULL)
    FROM (VALUES ('run', run IS NOT NULL), ('step', step IS NOT NULL),
                 ('tokens', job.arguments ->> 'rank_by' = 'per_token')) needed (name, used)
    WHERE needed.used;

    -- Any relation with id and loss will do, so the other columns may be absent.
    SELECT format('SELECT * FROM (SELECT l.id, l.loss::float8, %s FROM %s l) l WHERE true%s%s',
                  string_agg(format('%s::%s AS %I', coalesce('l.' || c.name, 'NULL'),
                                    o.type, o.name), ', '),
                  losses, ' AND run = ' || quote_literal(run), ' AND step <= ' || step)
    INTO query
    FROM (VALUES ('run', 'text'), ('step', 'bigint'), ('span', 'int4range'), ('tokens', 'integer'),
                 ('text_hash', 'uuid')) o (name, type)
    LEFT JOIN curate._columns(losses) c USING (name);

    EXECUTE format('SELECT count(*), count(span), min(run COLLATE "C"), max(run COLLATE "C")
                    FROM (%s) l', query)
    INTO all_losses, span_losses, first_run, last_run;
    IF first_run <> last_run THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s holds the losses of several runs', losses),
            DETAIL = format('Two of them are "%s" and "%s".', first_run, last_run),
            HINT = 'Choose one with the option run.';
    ELSIF all_losses = 0 AND run IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no losses of run "%s"%s', losses, run, ' up to step ' || step);
    END IF;

    by_span := span_losses > 0;
    IF by_span THEN
        query := query || ' AND span IS NOT NULL';
    END IF;
    IF by_span AND span_losses < all_losses THEN
        RAISE NOTICE USING
            MESSAGE = format('ranking the losses of spans, and ignoring %s of whole rows',
                             all_losses - span_losses);
    END IF;
END
$$;
COMMENT ON FUNCTION curate._chosen_losses(curate._job) IS
    'a query for the losses that prune is to use';

CREATE FUNCTION curate._prune_query(job curate._job, losses text) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- The driver would take two rows of one key for one row with more losses.
    IF NOT EXISTS (
        SELECT FROM pg_catalog.pg_index i
        JOIN pg_catalog.pg_class c ON c.oid = i.indrelid
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
        WHERE c.oid = job.corpus AND a.attname = job.id_column
          AND (c.relkind = 'p' OR NOT c.relhassubclass)
          AND i.indisunique AND i.indisvalid AND i.indimmediate
          AND i.indnkeyatts = 1 AND i.indpred IS NULL)
    THEN
        PERFORM curate._check_unique(job.corpus, job.id_column);
    END IF;

    -- Text keys join in the corpus's collation, whatever the losses have.
    -- Where tokens were not recorded, bytes are good enough for the warning about unequal lengths.
    RETURN format(
        'SELECT s.id, s.grp, s.text_hash,
                l.text_hash IS NOT NULL AND l.text_hash IS DISTINCT FROM s.text_hash,
                lower(l.span), upper(l.span), l.step, l.loss, %s
         FROM (SELECT s.%2$I AS id, %3$s AS grp, curate.text_hash(s.%4$I::text),
                      octet_length(s.%4$I::text) AS bytes
               FROM %5$s s ORDER BY s.%2$I) s
         LEFT JOIN (%6$s) l ON l.id%8$s = s.id
         ORDER BY %7$s',
        CASE job.arguments ->> 'rank_by'
            WHEN 'sum' THEN 'coalesce(l.tokens, s.bytes)' ELSE 'l.tokens' END,
        job.id_column, curate._group_sql(job), job.text_column, job.corpus, losses,
        concat_ws(', ', CASE WHEN job.arguments ->> 'group_by' IS NOT NULL THEN 's.grp' END,
                  CASE WHEN job.arguments ->> 'capacity' IS NOT NULL THEN 's.text_hash' END,
                  's.id'),
        '::text' || substring(curate._check_key(job.corpus, job.id_column) FROM ' COLLATE .*'));
END
$$;
COMMENT ON FUNCTION curate._prune_query(curate._job, text) IS
    'a query for each row with its losses, in the order that the driver needs';

CREATE FUNCTION curate._prune(job curate._job) RETURNS float8
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_capacity boolean := curate._one_of(job, '{quantile, capacity}') = 'capacity';
    amount numeric := CASE WHEN by_capacity THEN curate._positive(job, 'capacity', 1e18)
                           ELSE curate._option(job, 'quantile')::numeric END;
    last_steps integer := curate._positive(job, 'last_steps', NULL)::integer;
    method text := curate._choice(job, 'method', '{flatten, head}');
    per_token boolean := curate._choice(job, 'rank_by', '{sum, per_token}') = 'per_token';
    keep_unscored boolean := curate._choice(job, 'unscored', '{keep, drop}') = 'keep';
BEGIN
    -- One statement, so the survey of the losses and the ranking share one snapshot.
    RETURN (SELECT curate._drive_prune(
                job, curate._prune_query(job, l.query), l.by_span, by_capacity, amount,
                last_steps, method,
                curate._option(job, 'min_probability')::float8, per_token, keep_unscored,
                curate._option(job, 'seed')::bigint)
            FROM curate._chosen_losses(job) l);
END
$$;
COMMENT ON FUNCTION curate._prune(curate._job) IS 'makes the decisions of prune';

-- The operation decontaminate

CREATE FUNCTION curate._ngram_index_step(internal, text, integer, integer) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_ngram_index_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._ngram_index_step(internal, text, integer, integer) IS
    'aggregate transition function';

CREATE FUNCTION curate._ngram_index_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_ngram_index_final'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._ngram_index_final(internal) IS 'aggregate final function';

CREATE AGGREGATE curate._ngram_index(text text, ngram integer, min_words integer) (
    SFUNC = curate._ngram_index_step, STYPE = internal, SSPACE = 16777216,
    FINALFUNC = curate._ngram_index_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = RESTRICTED);
COMMENT ON AGGREGATE curate._ngram_index(text, integer, integer) IS 'an index of runs of words';

CREATE FUNCTION curate._shared_words(text text, index bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_shared_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._shared_words(text, bytea) IS 'a text''s first run that an index has';

CREATE FUNCTION curate._decontaminate(job curate._job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate._option(job, 'target')::regclass;
    columns text[] := ARRAY(
        SELECT jsonb_array_elements_text(curate._option(job, 'target_columns')::jsonb));
BEGIN
    IF cardinality(columns) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'target_columns cannot be empty';
    END IF;
    PERFORM curate._check_column(target, c, '{text, varchar}') FROM unnest(columns) c;

    PERFORM curate._create_decisions(job, format($query$
        SELECT id, matched IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN matched IS NULL THEN 'kept' ELSE 'contaminated' END AS reason,
               text_hash, matched
        FROM (SELECT s.%1$I AS id, curate.text_hash(s.%2$I::text),
                     curate._shared_words(s.%2$I::text COLLATE "default", (
                         SELECT curate._ngram_index(texts.text, %5$s, %6$s)
                         FROM %4$s t, LATERAL (VALUES %7$s) texts (text))) AS matched
              FROM %3$s s OFFSET 0) s
        $query$, job.id_column, job.text_column, job.corpus, target,
        curate._positive(job, 'ngram', 100), curate._positive(job, 'min_words', NULL),
        (SELECT string_agg(format('(t.%I::text COLLATE "C")', c), ', ') FROM unnest(columns) c)));
END
$$;
COMMENT ON FUNCTION curate._decontaminate(curate._job) IS 'makes the decisions of decontaminate';

-- The operation dedup

CREATE FUNCTION curate._dedup(job curate._job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- As elsewhere in SQL, one NULL text does not equal another.
    PERFORM curate._create_decisions(job, format($query$
        SELECT id, duplicate_of IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN duplicate_of IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               text_hash, duplicate_of
        FROM (SELECT id, text_hash,
                     CASE WHEN text_hash IS NOT NULL AND row_number() OVER copies > 1
                          THEN first_value(id) OVER copies END AS duplicate_of
              FROM (SELECT s.%I AS id, curate.text_hash(s.%I::text) FROM %s s OFFSET 0) s
              WINDOW copies AS (PARTITION BY text_hash ORDER BY curate._bytes(id)
                                ROWS UNBOUNDED PRECEDING)) s
        $query$, job.id_column, job.text_column, job.corpus));
END
$$;
COMMENT ON FUNCTION curate._dedup(curate._job) IS 'makes the decisions of dedup';

-- The operation sample

CREATE FUNCTION curate._draw(operation text, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._draw(text, bigint, bytea) IS
    'a row''s random number, from 0 to below 1';

CREATE FUNCTION curate._weights(weights regclass) RETURNS TABLE (name text, weight numeric)
    LANGUAGE plpgsql STABLE PARALLEL RESTRICTED ROWS 20 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    copies bigint;
    total numeric := 0;
BEGIN
    PERFORM curate._check_column(weights, 'name', NULL);
    PERFORM curate._check_column(weights, 'weight',
                                 '{float8, real, numeric, bigint, integer, smallint}');
    FOR name, weight, copies IN EXECUTE format(
        'SELECT w.name::text COLLATE "C", min(w.weight::numeric), count(*)
         FROM %s w GROUP BY 1', weights)
    LOOP
        IF copies > 1 THEN
            RAISE unique_violation USING
                MESSAGE = format('%s lists %L more than once', weights, name);
        ELSIF (weight >= 0 AND weight < 'Infinity') IS NOT TRUE THEN
            RAISE invalid_parameter_value USING MESSAGE = format(
                'weight of %L must be finite and not negative, not %s',
                name, coalesce(weight::text, 'NULL'));
        END IF;
        total := total + weight;
        RETURN NEXT;
    END LOOP;
    IF total = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no weight above zero', weights);
    END IF;
END
$$;
COMMENT ON FUNCTION curate._weights(regclass) IS 'the rows of a relation of weights, checked';

CREATE FUNCTION curate._report_shortfalls(shortfalls text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF shortfalls IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format(
                'too few words for the budget: %s%s', array_to_string(shortfalls[:10], '; '),
                '; and ' || nullif(greatest(cardinality(shortfalls) - 10, 0), 0) || ' more'),
            DETAIL = 'All of their rows are kept, and the rest of their budget is not used.';
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION curate._report_shortfalls(text[]) IS 'says which groups have too few words';

CREATE FUNCTION curate._sample(job curate._job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_share boolean := curate._one_of(job, '{keep, keep_words}') = 'keep';
    group_by text := job.arguments ->> 'group_by';
    weights regclass := (job.arguments ->> 'weights')::regclass;
    -- The words to keep out of a number of words.
    budget text := CASE WHEN by_share
                        THEN format('floor(%s * %%s)', curate._positive(job, 'keep', 1))
                        ELSE floor(curate._positive(job, 'keep_words', 1e18))::text END;
    budgets text := format('SELECT grp, name, words, %s AS budget FROM groups',
                           format(budget, 'words'));
BEGIN
    IF weights IS NOT NULL AND group_by IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'weights need group_by',
            HINT = 'Name the column whose values the weights are for.';
    ELSIF weights IS NOT NULL THEN
        budgets := format(
            'SELECT g.grp, w.name, coalesce(g.words, 0) AS words,
                    div(%s * w.weight, w.total) AS budget
             FROM (SELECT *, sum(weight) OVER () AS total FROM curate._weights(%L::regclass)) w
             LEFT JOIN groups g ON quote_nullable(g.name) = quote_nullable(w.name)',
            format(budget, '(SELECT sum(words) FROM groups)'), weights);
    END IF;

    -- Each group takes its rows in the order of their draws, until the next would not fit.
    PERFORM curate._create_decisions(job, format($query$
        WITH rows AS MATERIALIZED (
            SELECT s.%1$I AS id, curate.text_hash(s.%2$I::text),
                   coalesce(curate.count_words(s.%2$I::text, %4$L::text), 0) AS words,
                   curate._draw('sample'::text, %5$L::bigint, curate._bytes(s.%1$I)) AS score,
                   coalesce(decode('01', 'hex') || %6$s, '') AS grp,
                   %7$s::text COLLATE "default" AS name
            FROM %3$s s),
        groups AS (SELECT grp, min(name) AS name, sum(words) AS words FROM rows GROUP BY grp),
        budgets AS MATERIALIZED (%8$s)
        SELECT id, kept, score, CASE WHEN kept THEN 'kept' ELSE 'not_drawn' END AS reason,
               text_hash,
               words AS words_in, CASE WHEN kept THEN words ELSE 0 END AS words_out
        FROM (SELECT r.*, coalesce(b.budget > 0 AND b.budget >= sum(r.words) OVER (
                         PARTITION BY r.grp ORDER BY r.score, curate._bytes(r.id)
                         ROWS UNBOUNDED PRECEDING),
                         false) AS kept
              FROM rows r LEFT JOIN budgets b USING (grp)) r
        WHERE (SELECT curate._report_shortfalls(array_agg(
                   format('%%s has %%s of %%s', %9$s, words, budget) ORDER BY name))
               FROM budgets WHERE words < budget)
        $query$, job.id_column, job.text_column, job.corpus,
        curate.tokenizer(curate.to_unigram('', curate._option(job, 'tokenizer'))),
        curate._option(job, 'seed'), curate._group_sql(job),
        coalesce('s.' || quote_ident(group_by), 'NULL'),
        budgets, CASE WHEN group_by IS NULL THEN '''the corpus''' ELSE 'quote_nullable(name)' END));
END
$$;
COMMENT ON FUNCTION curate._sample(curate._job) IS 'makes the decisions of sample';

-- The end of every operation: its decisions become an output

CREATE FUNCTION curate._digest_step(uuid, bytea, uuid, int4multirange) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
COMMENT ON FUNCTION curate._digest_step(uuid, bytea, uuid, int4multirange) IS
    'aggregate transition function';

CREATE FUNCTION curate._digest_combine(uuid, uuid) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_combine'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._digest_combine(uuid, uuid) IS 'aggregate combine function';

CREATE AGGREGATE curate._digest(key bytea, text_hash uuid, edits int4multirange) (
    SFUNC = curate._digest_step, STYPE = uuid, COMBINEFUNC = curate._digest_combine,
    INITCOND = '00000000-0000-0000-0000-000000000000', PARALLEL = SAFE);
COMMENT ON AGGREGATE curate._digest(bytea, uuid, int4multirange) IS 'the sum of the rows'' hashes';

CREATE FUNCTION curate._summarize(fresh regclass, INOUT summary curate.summary)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    edits text := (SELECT c.name FROM curate._columns(fresh) c
                   WHERE c.base_type = 'int4multirange'::regtype);
BEGIN
    EXECUTE format(
        'SELECT count(*), count(*) FILTER (WHERE kept), %s,
                curate._digest(curate._bytes(id), text_hash, %s) FILTER (WHERE kept) FROM %s',
        CASE WHEN curate._has_column(fresh, 'words_in')
             THEN 'coalesce(sum(words_in), 0), coalesce(sum(words_out), 0)' ELSE 'NULL, NULL' END,
        coalesce(quote_ident(edits), 'NULL::int4multirange'), fresh)
    INTO summary.rows_in, summary.rows_out, summary.words_in, summary.words_out, summary.digest;
END
$$;
COMMENT ON FUNCTION curate._summarize(regclass, curate.summary) IS
    'adds to a summary what can be read off the decisions';

-- An owner's view passes by the corpus's row security. Where there is any, readers have to use
-- their own rights.
CREATE FUNCTION curate._view_options(corpus regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT CASE WHEN c.relrowsecurity THEN '{security_barrier=true, security_invoker=true}'
                        ELSE '{security_barrier=true}' END::text[]
            FROM pg_catalog.pg_class c WHERE c.oid = corpus);
COMMENT ON FUNCTION curate._view_options(regclass) IS 'the options of an output''s view';

CREATE FUNCTION curate._create_view(job curate._job, decisions regclass, edits_lines boolean)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name text := format('%I.%I', job.schema_name, job.view_name);
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW %s WITH (%s) AS
         SELECT %s FROM %s s JOIN %s d ON d.id = s.%I
         WHERE d.kept AND curate._unchanged(s.%I::text, d.text_hash)',
        view_name, array_to_string(curate._view_options(job.corpus), ', '),
        (SELECT string_agg(
                    CASE WHEN edits_lines AND c.name = job.text_column
                         THEN format(
                             'curate._without_lines(s.%1$I::text, d.removed_lines)::%2$s AS %1$I',
                                     c.name, c.type)
                         ELSE format('s.%I', c.name) END, ', ' ORDER BY c.place)
         FROM curate._columns(job.corpus) c),
        job.corpus, decisions, job.id_column, job.text_column);
    RETURN view_name::regclass;
END
$$;
COMMENT ON FUNCTION curate._create_view(curate._job, regclass, boolean) IS
    'defines an output''s view';

CREATE FUNCTION curate._publish(job curate._job, INOUT summary curate.summary)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fresh regclass := format('%I.%I', job.schema_name, job.table_name)::regclass;
    decisions regclass := coalesce(job.old_decisions, fresh);
    columns text[] := ARRAY(SELECT c.name FROM curate._columns(fresh) c ORDER BY c.place);
BEGIN
    BEGIN
        EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (id)', fresh);
    EXCEPTION WHEN unique_violation OR not_null_violation THEN
        PERFORM curate._check_unique(fresh, 'id');
        RAISE;
    END;
    summary := curate._summarize(fresh, summary);

    IF job.old_decisions IS NULL THEN
        PERFORM curate._create_view(job, fresh, 'removed_lines' = ANY (columns));
    ELSE
        PERFORM curate._swap(job, fresh, columns);
    END IF;
    summary.output := format('%I.%I', job.schema_name, job.view_name)::regclass;

    EXECUTE format('COMMENT ON TABLE %s IS %L', decisions, json_build_object(
        'pg_curate', 1,
        'operation', job.operation,
        'arguments', job.arguments,
        'columns', columns,
        'summary', to_jsonb(summary),
        'created_at', clock_timestamp(),
        'extension_version', (SELECT extversion FROM pg_catalog.pg_extension
                              WHERE extname = 'pg_curate'),
        'icu_version', curate._icu_version()));
    EXECUTE format('ANALYZE %s (id, kept)', decisions);
END
$$;
COMMENT ON FUNCTION curate._publish(curate._job, curate.summary) IS 'finishes an operation';

-- The planner sizes a parallel scan by the heap, but long documents live in TOAST. And compiling
-- expressions gains nothing where the time goes into functions.
CREATE FUNCTION curate._run(
    operation text, corpus regclass, output text, default_schema text, replace boolean,
    arguments jsonb)
    RETURNS curate.summary
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET parallel_setup_cost = 100 SET jit = off
    SET extra_float_digits = 1
AS $$
DECLARE
    job curate._job := curate._begin(operation, corpus, output, default_schema, replace, arguments);
    summary curate.summary;
BEGIN
    CASE operation
        WHEN 'uce_filter' THEN
            SELECT * INTO summary.uce_before, summary.uce_after, summary.threshold
            FROM curate._uce_filter(job);
        WHEN 'prune' THEN
            summary.threshold := curate._prune(job);
        WHEN 'decontaminate' THEN
            PERFORM curate._decontaminate(job);
        WHEN 'dedup' THEN
            PERFORM curate._dedup(job);
        WHEN 'sample' THEN
            PERFORM curate._sample(job);
    END CASE;
    RETURN curate._publish(job, summary);
END
$$;
COMMENT ON FUNCTION curate._run(text, regclass, text, text, boolean, jsonb) IS 'runs an operation';

-- Replacing an output that may be in use

CREATE FUNCTION curate._shape(relation regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN ARRAY(SELECT pg_catalog.format('%I %s', c.name, c.type)
                 FROM curate._columns(relation) c ORDER BY c.place);
COMMENT ON FUNCTION curate._shape(regclass) IS 'a relation''s columns as DDL, in order';

CREATE FUNCTION curate._restoring(old_view regclass, corpus regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON VIEW %s IS %L', old_view, obj_description(old_view, 'pg_class'))
    UNION ALL
    SELECT format('GRANT %s %s ON %s TO %s %s', a.privilege_type, acls.columns, old_view,
                  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                  CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (SELECT NULL, c.relacl FROM pg_catalog.pg_class c WHERE c.oid = old_view
          UNION ALL
          SELECT format('(%I)', c.attname), c.attacl FROM pg_catalog.pg_attribute c
          WHERE c.attrelid = old_view AND curate._has_column(corpus, c.attname::text))
         acls (columns, acl),
         aclexplode(acls.acl) a
$$;
COMMENT ON FUNCTION curate._restoring(regclass, regclass) IS
    'the statements that give a view its comment and grants again, once it reads another corpus';

-- A source cannot lose or reorder the columns that a view reads, so they pair up by position.
CREATE FUNCTION curate._follow_renames(old_view regclass, source regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_names text[] := ARRAY(SELECT c.name FROM curate._columns(old_view) c ORDER BY c.place);
    new_names text[] := ARRAY(SELECT c.name FROM curate._columns(source) c ORDER BY c.place);
    statement text;
BEGIN
    -- Two columns may have swapped names, so each goes by way of a spare one.
    FOR statement IN
        SELECT format(steps.template, old_view, c.old, 'pg_curate ' || c.place, c.new)
        FROM unnest(old_names, new_names) WITH ORDINALITY c (old, new, place),
             (VALUES (1, 'ALTER VIEW %1$s RENAME %2$I TO %3$I'),
                     (2, 'ALTER VIEW %1$s RENAME %3$I TO %4$I')) steps (step, template)
        WHERE c.old <> c.new ORDER BY steps.step
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate._follow_renames(regclass, regclass) IS
    'gives a view''s columns the names that they have in its source now';

CREATE FUNCTION curate._reshape(job curate._job, fresh regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_shape text[];
    dependents text;
    retyped text := (SELECT string_agg(format('ALTER %I TYPE %s USING NULL', n.name, n.type), ', ')
                     FROM curate._columns(fresh) n
                     JOIN curate._columns(job.old_decisions) o USING (name)
                     WHERE n.type <> o.type);
    added text := (SELECT string_agg(format('ADD %I %s', n.name, n.type), ', ' ORDER BY n.place)
                   FROM curate._columns(fresh) n
                   WHERE NOT curate._has_column(job.old_decisions, n.name));
    -- Columns that the user added to the decisions are not in the record, and stay.
    dropped text := (SELECT string_agg(format('DROP IF EXISTS %I', name), ', ')
                     FROM jsonb_array_elements_text(
                         curate._record(job.old_decisions) -> 'columns') name
                     WHERE NOT curate._has_column(fresh, name));
    owner regrole := (SELECT c.relowner FROM pg_catalog.pg_class c
                      WHERE c.oid = coalesce(job.old_view, job.old_decisions));
    restoring text[] := ARRAY[]::text[];
    new_view regclass;
    statement text;
BEGIN
    IF job.old_view IS NOT NULL THEN
        -- Readers lock the view before the decisions. The same order here avoids a deadlock.
        EXECUTE format('ALTER VIEW %s SET (security_barrier)', job.old_view);
        IF (curate._selection(job.old_view)).source = job.corpus THEN
            PERFORM curate._follow_renames(job.old_view, job.corpus);
        END IF;
        old_shape := curate._shape(job.old_view);
        IF retyped IS NOT NULL
            OR old_shape <> (curate._shape(job.corpus))[:cardinality(old_shape)] THEN
            SELECT string_agg(i.view::regclass::text, ', ' ORDER BY i.view) INTO dependents
            FROM curate._view_inputs i WHERE i.input = job.old_view;
            IF dependents IS NOT NULL THEN
                RAISE dependent_objects_still_exist USING
                    MESSAGE = format('cannot change the columns of %s, which other views read',
                                     job.old_view),
                    DETAIL = format('It has (%s), and is read by %s.',
                                    array_to_string(old_shape, ', '), dependents),
                    HINT = 'Use a corpus that starts with those columns, or another output.';
            END IF;
            restoring := ARRAY(SELECT curate._restoring(job.old_view, job.corpus));
            EXECUTE format('DROP VIEW %s', job.old_view);
        END IF;
    END IF;

    IF retyped IS NOT NULL THEN
        EXECUTE format('DELETE FROM %1$s; ALTER TABLE %1$s %2$s', job.old_decisions, retyped);
    END IF;
    IF added IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, added);
    END IF;
    new_view := curate._create_view(job, job.old_decisions,
                                    curate._has_column(fresh, 'removed_lines'));
    -- A view reads with its owner's rights, which must not become the caller's.
    EXECUTE format('ALTER VIEW %s OWNER TO %s', new_view, owner);
    IF dropped IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, dropped);
    END IF;
    FOREACH statement IN ARRAY restoring LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate._reshape(curate._job, regclass) IS
    'gives an output a new source or new columns, which makes its readers wait';

CREATE FUNCTION curate._swap(job curate._job, fresh regclass, columns text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_values text := (SELECT string_agg(format('o.%I', c), ', ') FROM unnest(columns) c);
    new_values text := (SELECT string_agg(format('n.%I', c), ', ') FROM unnest(columns) c);
    names text := (SELECT string_agg(quote_ident(c), ', ') FROM unnest(columns) c);
BEGIN
    -- Redefining a view waits for its readers even if nothing changes, so do it only if need be.
    IF NOT EXISTS (
        SELECT FROM curate.selections s JOIN pg_catalog.pg_class v ON v.oid = s.output
        WHERE s.output = job.old_view AND s.source = job.corpus
          AND s.arguments @> jsonb_build_object('id_column', job.id_column,
                                                'text_column', job.text_column)
          AND v.reloptions @> curate._view_options(job.corpus)
          AND curate._shape(s.output) = curate._shape(job.corpus)
          AND curate._shape(s.decisions) @> curate._shape(fresh)
          AND curate._record(s.decisions) -> 'columns' = to_jsonb(columns))
    THEN
        PERFORM curate._reshape(job, fresh);
    END IF;

    -- Rows that have not changed stay as they are, so a nightly run leaves little to vacuum.
    EXECUTE format(
        'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.id = o.id);
         UPDATE %1$s o SET (%3$s) = (%5$s) FROM %2$s n
             WHERE n.id = o.id AND (%4$s) IS DISTINCT FROM (%5$s);
         INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n
             WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.id = n.id);
         DROP TABLE %2$s',
        job.old_decisions, fresh, names, old_values, new_values);
END
$$;
COMMENT ON FUNCTION curate._swap(curate._job, regclass, text[]) IS
    'makes an output''s decisions equal to fresh ones';

-- Managing outputs

CREATE FUNCTION curate._chain(output regclass) RETURNS SETOF curate.selections
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT s.* FROM curate._lineage((curate._selection(_chain.output)).output) l
    JOIN curate.selections s ON s.output = l.relation
    ORDER BY l.depth DESC, l.relation
$$;
COMMENT ON FUNCTION curate._chain(regclass) IS 'the outputs that lead to one, from the source down';

CREATE FUNCTION curate.refresh(output regclass) RETURNS SETOF curate.summary
    LANGUAGE plpgsql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    link regclass;
    selection curate.selections;
BEGIN
    FOR link IN SELECT c.output FROM curate._chain(refresh.output) c LOOP
        -- Wait for other writers before reading the arguments, which one of them may change.
        PERFORM curate._lock_output(
            CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE n.nspname::text END, c.relname::text)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = link;
        selection := curate._selection(link);
        RETURN NEXT curate._run(
            selection.operation, selection.source, curate._name(link), NULL, true,
            selection.arguments);
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate.refresh(regclass) IS 'runs the operations that lead to an output again';

CREATE FUNCTION curate.verify(
    output regclass, OUT changed bigint, OUT missing bigint, OUT new bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET min_parallel_table_scan_size = 0 SET jit = off
AS $$
DECLARE
    selection curate.selections := curate._selection(output);
BEGIN
    PERFORM curate._check_column(selection.source, selection.arguments ->> option, NULL)
    FROM unnest(ARRAY['id_column', 'text_column']) option;
    EXECUTE format(
        'SELECT count(*) FILTER (WHERE s.present AND d.id IS NOT NULL
                                 AND s.text_hash IS DISTINCT FROM d.text_hash),
                count(*) FILTER (WHERE s.present IS NULL), count(*) FILTER (WHERE d.id IS NULL)
         FROM (SELECT s.%I AS id, curate.text_hash(s.%I::text), true AS present
               FROM %s s OFFSET 0) s
         FULL JOIN %s d ON d.id = s.id',
        selection.arguments ->> 'id_column', selection.arguments ->> 'text_column',
        selection.source, selection.decisions)
    INTO changed, missing, new;
END
$$;
COMMENT ON FUNCTION curate.verify(regclass) IS
    'how an output''s source has moved since it was made';

CREATE FUNCTION curate.explain(output regclass, id text)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.ordinality::integer, c.output, c.operation, (decision ->> 'kept')::boolean,
           coalesce(decision ->> 'reason', 'not_seen'), (decision ->> 'score')::float8,
           decision - '{id, kept, reason, score}'::text[]
    FROM curate._chain($1) WITH ORDINALITY c, curate._decision(c.decisions, $2) decision
    ORDER BY c.ordinality
$$;
COMMENT ON FUNCTION curate.explain(regclass, text) IS
    'what each operation that leads to an output decided about one document';

CREATE FUNCTION curate.explain(output regclass, id anyelement)
    RETURNS TABLE (step integer, output regclass, operation text, kept boolean, reason text,
                   score float8, details jsonb)
    LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM curate.explain($1, $2::text)
$$;
COMMENT ON FUNCTION curate.explain(regclass, anyelement) IS
    'what each operation that leads to an output decided about one document';

CREATE FUNCTION curate._decision(decisions regclass, id text) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    decision jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(d.*) FROM %s d WHERE d.id = $1::%s', decisions,
                   (SELECT c.base_type FROM curate._columns(decisions) c WHERE c.name = 'id'))
    INTO decision USING id;
    RETURN decision;
END
$$;
COMMENT ON FUNCTION curate._decision(regclass, text) IS 'one row of a table of decisions';

CREATE FUNCTION curate.drop_selection(output regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF curate._is_orphan(output) THEN
        EXECUTE format('DROP TABLE %s', output);
    ELSE
        EXECUTE format('DROP VIEW %s; DROP TABLE %s',
                       output, (curate._selection(output)).decisions);
    END IF;
END
$$;
COMMENT ON FUNCTION curate.drop_selection(regclass) IS 'drops an output''s view and its decisions';

-- The operations as users call them. Each only gathers its options, which is what refresh needs to
-- run it again, and notes the current schema before _run sets the search path.

CREATE FUNCTION curate.uce_filter(
    corpus regclass,
    target regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    keep_units numeric DEFAULT NULL,
    unit text DEFAULT 'line',
    method text DEFAULT 'greedy',
    rounds integer DEFAULT 4,
    group_by text DEFAULT NULL,
    tokenizer text DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'uce_filter', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate._name(target), 'keep', keep, 'keep_words', keep_words,
            'keep_units', keep_units, 'unit', unit, 'method', method, 'rounds', rounds,
            'group_by', group_by, 'tokenizer', tokenizer, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.uce_filter(
    regclass, regclass, text, numeric, numeric, numeric, text, text, integer, text, text, text,
    text, boolean) IS
    'removes the lines or documents that raise UCE most';

CREATE FUNCTION curate.prune(
    corpus regclass,
    losses regclass,
    output text,
    quantile numeric DEFAULT NULL,
    capacity numeric DEFAULT NULL,
    run text DEFAULT NULL,
    step bigint DEFAULT NULL,
    last_steps integer DEFAULT 1,
    method text DEFAULT 'flatten',
    min_probability numeric DEFAULT 0.25,
    rank_by text DEFAULT 'sum',
    unscored text DEFAULT 'keep',
    group_by text DEFAULT NULL,
    seed bigint DEFAULT 0,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'prune', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'losses', curate._name(losses), 'quantile', quantile, 'capacity', capacity,
            'run', run, 'step', step, 'last_steps', last_steps, 'method', method,
            'min_probability', min_probability, 'rank_by', rank_by, 'unscored', unscored,
            'group_by', group_by, 'seed', seed, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.prune(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean) IS
    'drops the highest losses, and thins the lowest';

CREATE FUNCTION curate.decontaminate(
    corpus regclass,
    target regclass,
    output text,
    target_columns text[] DEFAULT '{text}',
    ngram integer DEFAULT 13,
    min_words integer DEFAULT 8,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'decontaminate', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate._name(target), 'target_columns', target_columns, 'ngram', ngram,
            'min_words', min_words, 'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.decontaminate(
    regclass, regclass, text, text[], integer, integer, text, text, boolean) IS
    'drops the documents that quote a target';

CREATE FUNCTION curate.dedup(
    corpus regclass,
    output text,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'dedup', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.dedup(
    regclass, text, text, text, boolean) IS
    'keeps one of each set of equal texts';

CREATE FUNCTION curate.sample(
    corpus regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    group_by text DEFAULT NULL,
    weights regclass DEFAULT NULL,
    seed bigint DEFAULT 0,
    tokenizer text DEFAULT 'standard',
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'sample', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'keep', keep, 'keep_words', keep_words, 'group_by', group_by,
            'weights', curate._name(weights), 'seed', seed, 'tokenizer', tokenizer,
            'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.sample(
    regclass, text, numeric, numeric, text, regclass, bigint, text, text, text, boolean) IS
    'keeps random documents, up to a budget of words';
