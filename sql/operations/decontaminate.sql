-- The operation decontaminate

-- The column that names the rows of the target of decontaminate, if there is one. The column id is
-- optional, but one that the caller names is not.
CREATE FUNCTION curate_internal.target_id_column(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(job.options ->> 'target_id_column',
                    CASE WHEN curate_internal.has_column((job.options ->> 'target')::regclass, 'id')
                         THEN 'id' END)
$$;

CREATE FUNCTION curate_internal.decontaminate_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate_internal.option(job, 'target')::regclass;
    columns text[] := ARRAY(
        SELECT jsonb_array_elements_text(curate_internal.option(job, 'target_columns')::jsonb));
    id_column text := curate_internal.target_id_column(job);
    description curate_internal.description;
BEGIN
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
    description.effects := ARRAY[curate_internal.new_effect('drops_rows')];
    description.inputs := ARRAY[curate_internal.new_input(target, columns)];
    RETURN description;
END
$$;

-- Packs the words of the target of decontaminate.
CREATE FUNCTION curate_internal.decontaminate_fit(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    outcome.state := curate_internal.evaluate(format(
        'SELECT curate_internal.benchmark(texts.text, %s, %s, %L, %s::text COLLATE "C")
         FROM %s t, LATERAL (VALUES %s) texts (text)',
        (job.options ->> 'ngram')::integer, (job.options ->> 'min_words')::integer,
        job.options ->> 'overlap',
        coalesce('t.' || quote_ident(curate_internal.target_id_column(job)), 'NULL'),
        (job.options ->> 'target')::regclass,
        (SELECT string_agg(format('(t.%I::text COLLATE "C")', c), ', ')
         FROM jsonb_array_elements_text(job.options -> 'target_columns') c)), NULL::bytea);
    RETURN outcome;
END
$$;

CREATE FUNCTION curate_internal.decontaminate_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
        SELECT id, (leaks).matched IS NULL AS kept, (leaks).overlap AS score,
               CASE WHEN (leaks).matched IS NULL THEN 'kept' ELSE 'contaminated' END AS reason,
               (leaks).text_hash, (leaks).matched, (leaks).matched_ids
        FROM (%s) s
        $query$,
        curate_internal.scan(
            job, ARRAY['leaks', format('curate_internal.find_leaks(%s, $1)', job.text)])),
        outcome.state);
    RETURN outcome;
END
$$;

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
    target_id_column text DEFAULT NULL,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'decontaminate', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'target', curate_internal.qualified(target), 'target_columns', target_columns,
            'ngram', ngram, 'min_words', min_words, 'overlap', overlap, 'target_id_column', target_id_column));
COMMENT ON FUNCTION curate.decontaminate(
    regclass, regclass, text, text[], integer, integer, text, text, boolean, float8, text, text) IS
    'drops the documents that quote a target';
