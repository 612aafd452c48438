-- The operation dedup

CREATE FUNCTION curate._dedup(job curate._job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- As elsewhere in SQL, one NULL text does not equal another.
    PERFORM curate._create_decisions(job, format($query$
        SELECT id, duplicate_of IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN duplicate_of IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               text_hash, duplicate_of
        FROM (SELECT id, text_hash,
                     CASE WHEN text_hash IS NOT NULL AND row_number() OVER copies > 1
                          THEN first_value(id) OVER copies END AS duplicate_of
              FROM (SELECT s.%I AS id, curate.text_hash(s.%I::text) FROM %s s OFFSET 0) s
              WINDOW copies AS (PARTITION BY text_hash ORDER BY curate._bytes(id)
                                ROWS UNBOUNDED PRECEDING)) s
        $query$, job.id_column, job.text_column, job.corpus));
END
$$;
COMMENT ON FUNCTION curate._dedup(curate._job) IS 'makes the decisions of dedup';

