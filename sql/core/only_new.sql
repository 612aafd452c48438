-- Narrowing a refresh to the rows that have no decision, or one that no longer holds

-- When each step that leads to a corpus last changed what it makes of old texts.
CREATE FUNCTION curate_internal.earlier_fits(corpus regclass) RETURNS jsonb
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT coalesce(pg_catalog.jsonb_agg(s.fitted_at ORDER BY s.fitted_at), '[]')
            FROM (SELECT (s.metadata ->> 'fitted_at') COLLATE "C"
                  FROM curate_internal.steps(corpus) s) s (fitted_at));

-- Deletes the decisions of rows that are gone or must be judged again. Returns the keys to judge,
-- and whether old rows are among them.
CREATE FUNCTION curate_internal.find_new_rows(
    job curate_internal.job, description curate_internal.description, earlier_fits jsonb,
    OUT keys regclass, OUT any_old boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off
AS $$
DECLARE
    decisions regclass := (job.old).decisions;
    steps curate_internal.output[] := (job.plan).steps;
    present text;
    outdated text := concat(' OR d.reason = ANY (' || quote_literal(description.retry_reasons) || ')',
                            CASE WHEN description.reads <> '{}'
                                 THEN ' OR s.inputs_hash IS DISTINCT FROM d.inputs_hash' END);
    moved regclass;
    deleted bigint;
BEGIN
    job.plan.cost_column := NULL;
    PERFORM curate_internal.check_keys(job) WHERE cardinality(steps) = 0;
    -- Later steps judge a row again if its text changed.
    IF earlier_fits <> (job.old).metadata -> 'earlier_fits' THEN
        present := curate_internal.scan(curate_internal.narrowed(job, NULL, description.reads), ARRAY[
            'text_hash', format('curate.text_hash(%s)', job.text),
            'inputs_hash', curate_internal.hash_sql(description.reads)]);
        outdated := outdated || ' OR s.text_hash IS DISTINCT FROM d.text_hash';
    -- A refresh goes from the source down, so the step before has just caught up with its source.
    ELSIF description.reads = '{}' AND cardinality(steps) > 0 THEN
        present := format('SELECT id FROM %s WHERE kept', steps[cardinality(steps)].decisions);
    ELSE
        present := format('SELECT s.%I AS id, %s AS inputs_hash FROM (%s) s', job.id_column,
                          curate_internal.hash_sql(description.reads), curate_internal.metadata(job));
    END IF;
    moved := curate_internal.work_table(format(
        'SELECT coalesce(s.id, d.id) AS id, s.present, d.id IS NOT NULL AS is_old
         FROM (SELECT s.*, true AS present FROM (%s) s) s FULL JOIN %s d ON d.id = s.id
         WHERE s.id IS NULL OR d.id IS NULL %s', present, decisions, outdated));
    -- The last condition saves a scan of the decisions when nothing is gone.
    EXECUTE format('DELETE FROM %1$s d USING %2$s m
                    WHERE d.id = m.id AND m.is_old AND (SELECT bool_or(is_old) FROM %2$s)',
                   decisions, moved);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted > 0 AND description.refers_to IS NOT NULL THEN
        EXECUTE format('WITH orphans AS (
                            DELETE FROM %1$s WHERE %3$I IN (SELECT id FROM %2$s WHERE is_old) RETURNING id)
                        INSERT INTO %2$s SELECT id, true, true FROM orphans',
                       decisions, moved, description.refers_to);
    END IF;
    keys := curate_internal.work_table(format('SELECT id FROM %s WHERE present', moved));
    any_old := deleted > 0 AND curate_internal.evaluate(
        format('SELECT EXISTS (SELECT id FROM %s WHERE present AND is_old)', moved), true);
    PERFORM curate_internal.check_unique(format('TABLE %s', keys));
END
$$;
