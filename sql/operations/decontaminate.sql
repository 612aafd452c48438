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

