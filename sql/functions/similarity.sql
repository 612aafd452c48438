-- The similarity of texts, and the search for near-duplicates

CREATE FUNCTION curate.similarity(a text, b text) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_similarity'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION curate.similarity(text, text) IS
    'the Jaccard index of two texts'' word 5-grams';

-- A text's hash, signature and ends. Tests lower simd, which is a SimdLevel, to compare the paths.
CREATE FUNCTION curate_internal.sketch(text text, simd integer DEFAULT 2) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_make_sketch'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

-- A Bloom filter of the buckets of the sketches that a query returns.
CREATE FUNCTION curate_internal.bucket_filter(sketches text, count bigint, similarity float8)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bucket_filter'
    LANGUAGE c STRICT;

-- False if a sketch would be compared with none of those in a filter.
CREATE FUNCTION curate_internal.may_share_bucket(sketch bytea, filter bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_may_share_bucket'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 20;

-- Judges the rows (id, sketch, settled, group_hash) of a query, each against the earlier ones of its
-- group that stay. Only the type of key counts.
CREATE FUNCTION curate_internal.judge_sketches(
    query text, parameter bytea, similarity float8, key anyelement)
    RETURNS TABLE (id anyelement, duplicate_of anyelement, score float8, text_hash uuid,
                   signature bytea, group_hash bigint)
    AS 'MODULE_PATHNAME', 'curate_judge_sketches'
    LANGUAGE c;
