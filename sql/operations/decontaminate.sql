-- The operation decontaminate

CREATE FUNCTION curate_internal.ngram_index_step(internal, text, integer, integer) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_ngram_index_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.ngram_index_step(internal, text, integer, integer) IS
    'aggregate transition function';

CREATE FUNCTION curate_internal.ngram_index_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_ngram_index_final'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.ngram_index_final(internal) IS 'aggregate final function';

CREATE AGGREGATE curate_internal.ngram_index(text text, ngram integer, min_words integer) (
    SFUNC = curate_internal.ngram_index_step, STYPE = internal, SSPACE = 16777216,
    FINALFUNC = curate_internal.ngram_index_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = RESTRICTED);
COMMENT ON AGGREGATE curate_internal.ngram_index(text, integer, integer) IS 'an index of runs of words';

CREATE FUNCTION curate_internal.shared_words(text text, index bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_shared_words'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.shared_words(text, bytea) IS 'a text''s first run that an index has';

CREATE FUNCTION curate_internal.decontaminate_describe(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate_internal.option(job, 'target')::regclass;
    columns text[] := ARRAY(
        SELECT jsonb_array_elements_text(curate_internal.option(job, 'target_columns')::jsonb));
BEGIN
    IF cardinality(columns) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'target_columns cannot be empty';
    END IF;
    PERFORM curate_internal.check_column(target, c, '{text, varchar}') FROM unnest(columns) c;
    PERFORM curate_internal.positive(job, 'ngram', 100),
            curate_internal.positive(job, 'min_words', NULL);
    job.fingerprint := curate_internal.fingerprint(target, columns);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.decontaminate_describe(curate_internal.job) IS
    'checks the options of decontaminate';

CREATE FUNCTION curate_internal.decontaminate_judge(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    index bytea;
BEGIN
    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'index', format(
        'SELECT curate_internal.ngram_index(texts.text, %s, %s)
         FROM %s t, LATERAL (VALUES %s) texts (text)',
        (job.options ->> 'ngram')::integer, (job.options ->> 'min_words')::integer,
        (job.options ->> 'target')::regclass,
        (SELECT string_agg(format('(t.%I::text COLLATE "C")', c), ', ')
         FROM jsonb_array_elements_text(job.options -> 'target_columns') c))))
    INTO index;
    PERFORM curate_internal.decide(job, format($query$
        SELECT id, matched IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN matched IS NULL THEN 'kept' ELSE 'contaminated' END AS reason,
               text_hash, matched COLLATE "default"
        FROM (%s) s
        $query$, curate_internal.scan(job, ARRAY[
            'text_hash', format('curate.text_hash(%s)', job.text),
            'matched', format('curate_internal.shared_words(%s, $1)', job.text)])), index);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.decontaminate_judge(curate_internal.job) IS
    'makes the decisions of decontaminate';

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
    RETURN curate_internal.run(
        'decontaminate', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate_internal.qualified(target), 'target_columns', target_columns, 'ngram', ngram,
            'min_words', min_words, 'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.decontaminate(
    regclass, regclass, text, text[], integer, integer, text, text, boolean) IS
    'drops the documents that quote a target';

