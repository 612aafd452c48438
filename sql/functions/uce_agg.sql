-- The aggregate uce_agg. It counts as imprint_agg does, but its workers send no words.

CREATE FUNCTION curate_internal.uce_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_uce_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;

CREATE FUNCTION curate_internal.uce_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_uce_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 2000;

CREATE OR REPLACE AGGREGATE curate.uce_agg(text text, target curate.unigram) (
    SFUNC = curate_internal.imprint_agg_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate_internal.uce_final, COMBINEFUNC = curate_internal.imprint_combine,
    SERIALFUNC = curate_internal.uce_serialize, DESERIALFUNC = curate_internal.uce_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate.uce_agg(text, curate.unigram) IS
    'unigram cross-entropy of all texts, in bits';
