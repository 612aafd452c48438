-- The search for a benchmark's texts in a document

CREATE FUNCTION curate_internal.benchmark_step(internal, text, integer, integer, float8, text)
    RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_benchmark_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION curate_internal.benchmark_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_benchmark_final'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- The words of a target, packed with the rules for matching them.
CREATE AGGREGATE curate_internal.benchmark(
    text text, ngram integer, min_words integer, overlap float8, id text) (
    SFUNC = curate_internal.benchmark_step, STYPE = internal, SSPACE = 4194304,
    FINALFUNC = curate_internal.benchmark_final, PARALLEL = RESTRICTED);

-- What a document shares with a target.
CREATE TYPE curate_internal.leaks AS (
    text_hash uuid,
    overlap float8,
    matched text,
    matched_ids text[]);

-- Searches a document for a target.
CREATE FUNCTION curate_internal.find_leaks(text text, benchmark bytea) RETURNS curate_internal.leaks
    AS 'MODULE_PATHNAME', 'curate_leaks'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
