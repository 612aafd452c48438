-- Narrowing a refresh to the rows that have no decision

CREATE FUNCTION curate_internal.why_in_full(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE
        WHEN (job).full_because IS NOT NULL THEN (job).full_because
        WHEN (job).old.record IS NULL THEN 'it was made by pg_curate 1.0.0, which kept no state'
        WHEN (job).fingerprint IS DISTINCT FROM (job).old.facts ->> 'fingerprint'
            THEN 'its target, or what else it was fitted on, has changed'
        WHEN (job).old.facts #>> '{summary, rows_in}' = '0' THEN 'it was fitted on no rows' END;
COMMENT ON FUNCTION curate_internal.why_in_full(curate_internal.job) IS
    'why a step cannot judge its new rows alone, or NULL';

CREATE FUNCTION curate_internal.find_new_rows(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- An earlier step that ran in full may have changed texts, which then count as new.
    rehash boolean := job.earlier_fits <> (job.old).facts -> 'earlier_fits';
    present text;
    moved regclass;
BEGIN
    -- A refresh goes from the source down, so the step before has just caught up with its source.
    present := CASE
        WHEN rehash THEN curate_internal.scan(
            curate_internal.with_listings(job, 'all_listings'),
            ARRAY['text_hash', format('curate.text_hash(%s)', job.text)])
        WHEN job.upstream = '{}' THEN format('SELECT %I AS id FROM %s', job.id_column, job.base)
        ELSE format('SELECT id FROM %s WHERE kept', job.upstream[cardinality(job.upstream)]) END;
    moved := curate_internal.work_table(job, 'moved', format(
        'SELECT s.id, s.present, d.id AS old_id
         FROM (SELECT s.*, true AS present FROM (%s) s) s FULL JOIN %s d ON d.id = s.id
         WHERE s.id IS NULL OR d.id IS NULL %s', present, job.old_decisions,
        CASE WHEN rehash THEN 'OR s.text_hash IS DISTINCT FROM d.text_hash' END));
    -- The last condition saves a scan of the decisions when nothing is gone.
    EXECUTE format('DELETE FROM %1$s d USING %2$s m
                    WHERE d.id = m.old_id AND EXISTS (SELECT FROM %2$s WHERE old_id IS NOT NULL)',
                   job.old_decisions, moved);
    job.new_keys := curate_internal.work_table(job, 'new_keys',
                                               format('SELECT id FROM %s WHERE present', moved));
    PERFORM curate_internal.check_unique(job.new_keys, 'id');
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.find_new_rows(curate_internal.job) IS
    'forgets the rows that are gone, and lists those without a decision';

