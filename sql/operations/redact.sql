-- The operation redact. sql/functions/private.sql finds its spans.

-- SQL for what is private in a row s: in a text, and in a JSON document unless that is NULL.
CREATE FUNCTION curate_internal.private_sql(options jsonb, text text, meta text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('curate_internal.find_private(%s, %s, %L::text[], %L::jsonb)',
                  coalesce(text, 'NULL'), coalesce(meta, 'NULL::json'),
                  ARRAY(SELECT jsonb_array_elements_text(options -> 'kinds')),
                  nullif(options -> 'patterns', 'null'))
$$;

CREATE FUNCTION curate_internal.redact_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    description curate_internal.description;
BEGIN
    description.options := job.options || jsonb_build_object('kinds', coalesce(
        nullif(job.options -> 'kinds', 'null'), '["email", "ip", "phone", "card", "iban", "secret"]'));
    EXECUTE 'SELECT ' || curate_internal.private_sql(description.options, NULL, NULL);
    IF description.options -> 'kinds' = '[]' AND job.options -> 'patterns' IN ('null', '{}') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'redact needs kinds, patterns or both';
    END IF;

    description.effects := ARRAY[
        curate_internal.new_effect('replaces_spans', '{replaced_spans, placeholders}'),
        curate_internal.new_effect('sums', '{replaced}')]
        || ARRAY(SELECT curate_internal.new_effect(
                            'replaces_spans', '{meta_spans, meta_placeholders, meta_hash}', c.name)
                 FROM curate_internal.columns(job.corpus) c
                 WHERE c.name = 'meta' AND c.base_type IN ('json'::regtype, 'jsonb'::regtype));
    RETURN description;
END
$$;

-- An export has every column, so say if the first rows show private data in one that stays as it is.
CREATE FUNCTION curate_internal.check_other_columns(job curate_internal.job, redacted text[])
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    other record;
BEGIN
    FOR other IN
        SELECT c.name, c.base_type IN ('json'::regtype, 'jsonb'::regtype) AS is_json
        FROM curate_internal.columns(job.corpus) c
        WHERE c.name <> ALL (redacted) AND c.base_type = ANY ('{text, varchar, json, jsonb}'::regtype[])
        ORDER BY c.place
    LOOP
        CONTINUE WHEN NOT curate_internal.evaluate(format(
            'SELECT EXISTS (SELECT 1 FROM (SELECT s.%I AS value FROM (%s) s LIMIT 1000) s, %s found
                            WHERE found.spans || found.meta_spans <> ''{}'')',
            other.name, curate_internal.metadata(job), curate_internal.private_sql(
                job.options, CASE WHEN NOT other.is_json THEN 's.value::text' END,
                CASE WHEN other.is_json THEN 's.value' END)), true);
        RAISE WARNING USING
            MESSAGE = format('column "%s" of %s also holds private data', other.name, job.corpus),
            DETAIL = 'Only the text and a JSON column "meta" are redacted.',
            HINT = CASE WHEN other.name = job.id_column THEN 'Use another key, and leave this one out of exports.'
                        WHEN other.is_json THEN 'Redact a view that has it within meta, or that lacks it.'
                        ELSE format('Redact the output with text_column => %L.', other.name) END;
    END LOOP;
END
$$;

CREATE FUNCTION curate_internal.redact_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    meta text := (SELECT e.target FROM unnest(outcome.effects) e WHERE e.target IS NOT NULL);
BEGIN
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
        SELECT id, true AS kept, replaced::float8 AS score,
               CASE WHEN replaced > 0 THEN 'redacted' ELSE 'kept' END AS reason, text_hash, replaced,
               spans AS replaced_spans, kinds, placeholders %s
        FROM (SELECT id, (found).*, cardinality((found).spans) + cardinality((found).meta_spans) AS replaced
              FROM (%s) s) s
        $query$,
        CASE WHEN meta IS NOT NULL THEN ', meta_spans, meta_kinds, meta_placeholders, meta_hash' END,
        curate_internal.scan(job, ARRAY[
            'found', curate_internal.private_sql(job.options, job.text, 's.' || meta)])));
    PERFORM curate_internal.check_other_columns(job, array_remove(ARRAY[job.text_column, meta], NULL))
    WHERE job.caller_path IS NOT NULL;
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.redact(
    corpus regclass,
    output text,
    kinds text[] DEFAULT NULL,
    patterns jsonb DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'redact', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object('kinds', kinds, 'patterns', patterns));
COMMENT ON FUNCTION curate.redact(regclass, text, text[], jsonb, text, text, boolean, text) IS
    'replaces private data with placeholders';
