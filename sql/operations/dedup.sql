-- The operation dedup

CREATE FUNCTION curate_internal.dedup_describe(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.dedup_describe(curate_internal.job) IS
    'checks the options of dedup';

CREATE FUNCTION curate_internal.dedup_judge(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    hashes text := curate_internal.scan(
        job, ARRAY['text_hash', format('curate.text_hash(%s)', job.text)]);
BEGIN
    -- A row that was kept before comes first. As elsewhere in SQL, no NULL text equals another.
    PERFORM curate_internal.decide(job, format($query$
        WITH new AS (%s)
        SELECT id, duplicate_of IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN duplicate_of IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               text_hash, duplicate_of
        FROM (SELECT id, text_hash, is_new,
                     CASE WHEN text_hash IS NOT NULL AND row_number() OVER copies > 1
                          THEN first_value(id) OVER copies END AS duplicate_of
              FROM (SELECT id, text_hash, true AS is_new FROM new %s) s
              WINDOW copies AS (PARTITION BY text_hash ORDER BY is_new, curate_internal.bytes(id)
                                ROWS UNBOUNDED PRECEDING)) s
        WHERE is_new
        $query$, hashes, CASE WHEN job.only_new THEN format(
            'UNION ALL SELECT id, text_hash, false FROM %s
             WHERE kept AND text_hash IN (SELECT text_hash FROM new)', job.old_decisions) END));
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.dedup_judge(curate_internal.job) IS
    'makes the decisions of dedup';

CREATE FUNCTION curate.dedup(
    corpus regclass,
    output text,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'dedup', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.dedup(
    regclass, text, text, text, boolean) IS
    'keeps one of each set of equal texts';

