-- The similarity of texts, and the search for near-duplicates

CREATE FUNCTION curate.similarity(a text, b text) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_similarity'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION curate.similarity(text, text) IS
    'the Jaccard index of two texts'' word 5-grams';

-- Tests lower simd, which is a SimdLevel, to compare the paths.
CREATE FUNCTION curate_internal.sketch(text text, simd integer DEFAULT 2) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_sketch'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.sketch(text, integer) IS
    'a text''s hash and signature, the same with vector instructions and without';

CREATE FUNCTION curate_internal.bucket_filter(sketches text, count bigint, similarity float8)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bucket_filter'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.bucket_filter(text, bigint, float8) IS
    'a Bloom filter of the buckets of the sketches that a query returns';

CREATE FUNCTION curate_internal.may_share_bucket(sketch bytea, filter bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_may_share_bucket'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;
COMMENT ON FUNCTION curate_internal.may_share_bucket(bytea, bytea) IS
    'false if a sketch would be compared with none of those in a filter';

CREATE FUNCTION curate_internal.near_duplicates(sketches text, similarity float8)
    RETURNS TABLE (rank bigint, original bigint, score float8)
    AS 'MODULE_PATHNAME', 'curate_near_duplicates'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.near_duplicates(text, float8) IS
    'the rows (sketch, settled) of a query that are similar to an earlier one that stays';
