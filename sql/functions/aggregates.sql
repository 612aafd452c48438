-- The aggregates of unigrams and imprints. src/util/state.h says why most states are a bytea.

CREATE FUNCTION curate_internal.unigram_combine(bytea, bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION curate_internal.unigram_final(bytea) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_unigram_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.unigram_agg_step(bytea, text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.unigram_agg(text text) (
    SFUNC = curate_internal.unigram_agg_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.unigram_final, COMBINEFUNC = curate_internal.unigram_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_agg(text) IS 'the word counts of all texts';

CREATE FUNCTION curate_internal.unigram_agg_step(bytea, text, text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.unigram_agg(text text, tokenizer text) (
    SFUNC = curate_internal.unigram_agg_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.unigram_final, COMBINEFUNC = curate_internal.unigram_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_agg(text, text) IS 'the word counts of all texts';

CREATE FUNCTION curate_internal.unigram_from_counts_step(bytea, text, bigint) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_from_counts_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;

CREATE OR REPLACE AGGREGATE curate.unigram_from_counts(word text, count bigint) (
    SFUNC = curate_internal.unigram_from_counts_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.unigram_final, COMBINEFUNC = curate_internal.unigram_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_from_counts(text, bigint) IS
    'a unigram of given words and counts';

CREATE FUNCTION curate_internal.unigram_from_counts_step(bytea, text, bigint, text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_from_counts_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;

CREATE OR REPLACE AGGREGATE curate.unigram_from_counts(word text, count bigint, tokenizer text) (
    SFUNC = curate_internal.unigram_from_counts_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.unigram_final, COMBINEFUNC = curate_internal.unigram_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.unigram_from_counts(text, bigint, text) IS
    'a unigram of given words and counts';

CREATE FUNCTION curate_internal.sum_step(bytea, curate.unigram) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_unigram_sum_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.sum(unigram curate.unigram) (
    SFUNC = curate_internal.sum_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.unigram_final, COMBINEFUNC = curate_internal.unigram_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.sum(curate.unigram) IS 'the counts of all inputs together';

-- The cost stands for writing and reading a state too, which is as long as the target.
CREATE FUNCTION curate_internal.imprint_combine(bytea, bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 4000;

CREATE FUNCTION curate_internal.imprint_final(bytea) RETURNS curate.imprint
    AS 'MODULE_PATHNAME', 'curate_imprint_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.uce_final(bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_uce_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.imprint_agg_step(bytea, text, curate.unigram) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.imprint_agg(text text, target curate.unigram) (
    SFUNC = curate_internal.imprint_agg_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.imprint_final, COMBINEFUNC = curate_internal.imprint_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.imprint_agg(text, curate.unigram) IS
    'all texts as one target sees them';

CREATE FUNCTION curate_internal.sum_step(bytea, curate.imprint) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_sum_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.sum(imprint curate.imprint) (
    SFUNC = curate_internal.sum_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.imprint_final, COMBINEFUNC = curate_internal.imprint_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.sum(curate.imprint) IS 'the counts of all inputs together';

-- It counts as imprint_agg does, but its workers send no words.
CREATE FUNCTION curate_internal.uce_agg_step(bytea, text, curate.unigram) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_uce_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.uce_agg(text text, target curate.unigram) (
    SFUNC = curate_internal.uce_agg_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.uce_final, COMBINEFUNC = curate_internal.imprint_combine, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.uce_agg(text, curate.unigram) IS
    'unigram cross-entropy of all texts, in bits';

CREATE FUNCTION curate_internal.blend_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION curate_internal.blend_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_blend_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.blend_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.blend_final(internal) RETURNS curate.unigram
    AS 'MODULE_PATHNAME', 'curate_blend_final'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.blend_step(internal, curate.unigram, float8) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_blend_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE OR REPLACE AGGREGATE curate.blend(unigram curate.unigram, weight float8) (
    SFUNC = curate_internal.blend_step, STYPE = internal, SSPACE = 1048576,
    FINALFUNC = curate_internal.blend_final, COMBINEFUNC = curate_internal.blend_combine,
    SERIALFUNC = curate_internal.blend_serialize, DESERIALFUNC = curate_internal.blend_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.blend(curate.unigram, float8) IS
    'a target in which each input has its weight, whatever its size';
