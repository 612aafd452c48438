-- The operation decontaminate

-- The column id is optional, but one that the caller names is not.
CREATE FUNCTION curate_internal.target_id_column(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(job.options ->> 'target_id_column',
                    CASE WHEN curate_internal.has_column((job.options ->> 'target')::regclass, 'id')
                         THEN 'id' END)
$$;
COMMENT ON FUNCTION curate_internal.target_id_column(curate_internal.job) IS
    'the column that names the rows of the target of decontaminate, if there is one';

CREATE FUNCTION curate_internal.decontaminate_describe(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate_internal.option(job, 'target')::regclass;
    columns text[] := ARRAY(
        SELECT jsonb_array_elements_text(curate_internal.option(job, 'target_columns')::jsonb));
    id_column text := curate_internal.target_id_column(job);
BEGIN
    job.options := '{"overlap": null, "target_id_column": null}' || job.options;
    IF cardinality(columns) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'target_columns cannot be empty';
    END IF;
    PERFORM curate_internal.check_column(target, c, '{text, varchar}') FROM unnest(columns) c;
    PERFORM curate_internal.positive(job, 'ngram', 100),
            curate_internal.positive(job, 'min_words', NULL);
    IF job.options ->> 'overlap' IS NOT NULL THEN
        PERFORM curate_internal.positive(job, 'overlap', 1);
    END IF;
    IF id_column IS NOT NULL THEN
        PERFORM curate_internal.check_column(target, id_column, NULL);
        columns := columns || id_column;
    END IF;
    job.fingerprint := curate_internal.fingerprint(target, columns);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.decontaminate_describe(curate_internal.job) IS
    'checks the options of decontaminate';

CREATE FUNCTION curate_internal.decontaminate_fit(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    benchmark bytea;
BEGIN
    EXECUTE format('TABLE %s', curate_internal.work_table(job, 'benchmark', format(
        'SELECT curate_internal.benchmark(texts.text, %s, %s, %L, %s::text COLLATE "C")
         FROM %s t, LATERAL (VALUES %s) texts (text)',
        (job.options ->> 'ngram')::integer, (job.options ->> 'min_words')::integer,
        job.options ->> 'overlap',
        coalesce('t.' || quote_ident(curate_internal.target_id_column(job)), 'NULL'),
        (job.options ->> 'target')::regclass,
        (SELECT string_agg(format('(t.%I::text COLLATE "C")', c), ', ')
         FROM jsonb_array_elements_text(job.options -> 'target_columns') c))))
    INTO benchmark;
    job.state := benchmark;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.decontaminate_fit(curate_internal.job) IS
    'packs the words of the target of decontaminate';

CREATE FUNCTION curate_internal.decontaminate_judge(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM curate_internal.decide(job, format($query$
        SELECT id, (leaks).matched IS NULL AS kept, (leaks).overlap AS score,
               CASE WHEN (leaks).matched IS NULL THEN 'kept' ELSE 'contaminated' END AS reason,
               (leaks).text_hash, (leaks).matched, (leaks).matched_ids
        FROM (%s) s
        $query$,
        curate_internal.scan(
            job, ARRAY['leaks', format('curate_internal.find_leaks(%s, $1)', job.text)])),
        job.state);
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
    replace boolean DEFAULT false,
    overlap float8 DEFAULT 0.6,
    target_id_column text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'decontaminate', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate_internal.qualified(target), 'target_columns', target_columns,
            'ngram', ngram, 'min_words', min_words, 'id_column', id_column,
            'text_column', text_column, 'overlap', overlap, 'target_id_column', target_id_column));
COMMENT ON FUNCTION curate.decontaminate(
    regclass, regclass, text, text[], integer, integer, text, text, boolean, float8, text) IS
    'drops the documents that quote a target';
