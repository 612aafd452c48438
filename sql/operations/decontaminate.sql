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

-- The texts of a row t of the target, each with the column that it reads. By default they are its text
-- and its question, which pg-curate load leaves in meta.
CREATE FUNCTION curate_internal.target_texts(job curate_internal.job)
    RETURNS TABLE (name text, expression text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate_internal.option(job, 'target')::regclass;
    named jsonb := nullif(job.options -> 'target_columns', 'null');
    in_meta text := $sql$CASE jsonb_typeof(t.meta::jsonb -> 'question')
                         WHEN 'string' THEN t.meta::jsonb ->> 'question' END$sql$;
    readable jsonb := (SELECT jsonb_object_agg(c.name, c.base_type) FROM curate_internal.columns(target) c
                       WHERE has_column_privilege(target, c.name, 'SELECT'));
BEGIN
    IF named = '[]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'target_columns cannot be empty';
    END IF;
    FOR name IN SELECT jsonb_array_elements_text(coalesce(named, CASE
        WHEN readable ->> 'question' IN ('text', 'character varying') THEN '["text", "question"]'
        ELSE '["text"]'::jsonb END))
    LOOP
        PERFORM curate_internal.check_column(target, name, '{text, varchar}');
        expression := format('t.%I::text', name);
        RETURN NEXT;
    END LOOP;
    IF named IS NULL AND readable ->> 'meta' IN ('json', 'jsonb') THEN
        RETURN QUERY EXECUTE format(
            'SELECT ''meta'', $1 WHERE EXISTS (SELECT 1 FROM %s t WHERE %s IS NOT NULL)', target, in_meta)
        USING in_meta;
    END IF;
END
$$;

-- Can documents still be matched against a packed target?
CREATE FUNCTION curate_internal.benchmark_is_current(benchmark bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_benchmark_is_current' LANGUAGE c IMMUTABLE STRICT;

CREATE FUNCTION curate_internal.decontaminate_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target regclass := curate_internal.option(job, 'target')::regclass;
    columns text[] := ARRAY(SELECT t.name FROM curate_internal.target_texts(job) t);
    id_column text := curate_internal.target_id_column(job);
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(job, 'ngram', 100),
            curate_internal.positive(job, 'min_words', NULL);
    IF job.options ->> 'overlap' IS NOT NULL THEN
        PERFORM curate_internal.positive(job, 'overlap', 1);
    END IF;
    IF id_column IS NOT NULL THEN
        PERFORM curate_internal.check_column(target, id_column, NULL);
        columns := columns || id_column;
    END IF;
    IF job.only_new THEN
        IF curate_internal.benchmark_is_current(curate_internal.state((job.old).view)) IS NOT TRUE THEN
            description.full_because := 'an earlier release stored its target';
        END IF;
    END IF;
    description.effects := ARRAY[curate_internal.new_effect('drops_rows')];
    description.inputs := ARRAY[curate_internal.new_input(target, columns)];
    RETURN description;
END
$$;

-- Packs the words of the target of decontaminate. Equal texts keep only their first ids.
CREATE FUNCTION curate_internal.decontaminate_fit(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    outcome.state := curate_internal.evaluate(format(
        'SELECT curate_internal.benchmark(text, %s, %s, %L, id ORDER BY id)
         FROM (SELECT texts.text, %s::text COLLATE "C" AS id
               FROM %s t, LATERAL (VALUES %s) texts (text)) t',
        (job.options ->> 'ngram')::integer, (job.options ->> 'min_words')::integer,
        job.options ->> 'overlap',
        coalesce('t.' || quote_ident(curate_internal.target_id_column(job)), 'NULL'),
        (job.options ->> 'target')::regclass,
        (SELECT string_agg(format('(%s COLLATE "C")', t.expression), ', ')
         FROM curate_internal.target_texts(job) t)), NULL::bytea);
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
    target_columns text[] DEFAULT NULL,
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
