-- only_where holds an operation to some rows. The others pass it by, and it never learns of them.

-- The keys of a job's rows, as tables of those within its scope and of the others.
CREATE FUNCTION curate_internal.split_by_scope(
    job curate_internal.job, scope regclass, OUT inside regclass, OUT outside regclass)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tested regclass;
    unknown bigint;
BEGIN
    job := curate_internal.narrowed(job, (job.plan).keys,
                                    (SELECT r.reads FROM curate_internal.rules(scope, job.corpus) r));
    tested := curate_internal.apply_rules(job, scope, '', curate_internal.scan_rules(job, scope, '{}'));
    PERFORM curate_internal.check_unique(format('TABLE %s', tested))
    WHERE NOT curate_internal.is_unique((job.plan).base, job.id_column);
    unknown := curate_internal.evaluate(format(
        'SELECT count(*) FROM %s WHERE CASE WHEN id IS NULL THEN curate_internal.refuse_key(id, 1)
                                            ELSE rule_1 IS NULL END', tested), 0::bigint);
    PERFORM curate_internal.report_nulls('only_where', unknown, 'They are out of scope.') WHERE unknown > 0;
    inside := curate_internal.work_table(format('SELECT id FROM %s WHERE rule_1', tested));
    IF NOT job.only_new AND curate_internal.evaluate(
        format('SELECT EXISTS (TABLE %s) AND NOT EXISTS (TABLE %s)', tested, inside), true)
    THEN
        RAISE WARNING USING MESSAGE = format('only_where holds for no row, so %s does nothing', job.operation),
            DETAIL = format('The condition is: %s', job.options ->> 'only_where');
    END IF;
    outside := curate_internal.work_table(format('SELECT id FROM %s WHERE rule_1 IS NOT TRUE', tested));
END
$$;

-- Adds decisions that leave the rows of some keys as they are.
CREATE FUNCTION curate_internal.pass_by(
    job curate_internal.job, keys regclass, outcome curate_internal.outcome)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    hashes regclass := curate_internal.work_table(curate_internal.scan(
        curate_internal.narrowed(job, keys, '{}'),
        ARRAY['text_hash', format('curate.text_hash(%s)', job.text)]));
BEGIN
    EXECUTE (
        SELECT format('INSERT INTO %s (id, kept, reason, text_hash %s)
                       SELECT id, true, ''out_of_scope'', text_hash %s FROM %s', outcome.decisions,
                      string_agg(format(', %I', c), ''), string_agg(format(', %L', k.neutral), ''), hashes)
        FROM unnest(outcome.effects) e JOIN curate_internal.effect_kinds k USING (kind), unnest(e.columns[:2]) c
        WHERE k.neutral IS NOT NULL);
END
$$;
