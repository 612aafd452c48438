-- The type imprint

CREATE TYPE curate.imprint;

-- I/O.
CREATE FUNCTION curate_internal.imprint_in(cstring) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_in'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.imprint_out(curate.imprint) RETURNS cstring
    AS 'MODULE_PATHNAME', 'curate_imprint_out'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.imprint_recv(internal) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_recv'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- I/O.
CREATE FUNCTION curate_internal.imprint_send(curate.imprint) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_send'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE curate.imprint (
    INPUT = curate_internal.imprint_in, OUTPUT = curate_internal.imprint_out,
    RECEIVE = curate_internal.imprint_recv, SEND = curate_internal.imprint_send,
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

CREATE FUNCTION curate_internal.equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.not_equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_not_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Hash support.
CREATE FUNCTION curate_internal.hash(curate.imprint) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_hash'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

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
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.equal,
    COMMUTATOR = OPERATOR(pg_catalog.=), NEGATOR = OPERATOR(pg_catalog.<>),
    RESTRICT = pg_catalog.eqsel, JOIN = pg_catalog.eqjoinsel, HASHES);
COMMENT ON OPERATOR pg_catalog.= (curate.imprint, curate.imprint) IS 'equal';

CREATE OPERATOR pg_catalog.<> (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.not_equal,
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
    OPERATOR 1 pg_catalog.=, FUNCTION 1 curate_internal.hash(curate.imprint);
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
