-- Refreshing, checking and dropping outputs

-- Waits for other writers of the outputs that lead to one, and returns those, source first.
CREATE FUNCTION curate_internal.lock_chain(output regclass) RETURNS regclass[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    locked regclass[];
    views regclass[];
BEGIN
    PERFORM curate_internal.some_output(output);
    -- A writer that this waits for may give an output another source.
    LOOP
        views := ARRAY(SELECT s.view FROM curate_internal.steps(output) s);
        EXIT WHEN views = locked;
        FOR n IN 1 .. cardinality(views) LOOP
            IF NOT curate_internal.owns(views[n]) THEN
                RAISE insufficient_privilege USING
                    MESSAGE = format('must be owner of %s', views[n]);
            END IF;
            PERFORM curate_internal.lock_output(
                CASE c.relpersistence WHEN 't' THEN 'pg_temp' ELSE s.nspname::text END,
                c.relname::text)
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace s ON s.oid = c.relnamespace
            WHERE c.oid = ANY (views[n] || ARRAY(SELECT p.view FROM curate_internal.partners(
                                                     curate_internal.find_output(views[n])) p))
            ORDER BY c.oid;
        END LOOP;
        locked := views;
    END LOOP;
    RETURN views;
END
$$;

CREATE FUNCTION curate.refresh(output regclass, only_new boolean DEFAULT false)
    RETURNS SETOF curate.summary
    LANGUAGE plpgsql ROWS 3 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    views regclass[] := curate_internal.lock_chain(output);
    job curate_internal.job;
BEGIN
    IF only_new IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only_new cannot be NULL';
    END IF;
    FOR n IN 1 .. cardinality(views) LOOP
        job := curate_internal.job_of(curate_internal.some_output(views[n]));
        job.only_new := only_new;
        RETURN NEXT curate_internal.start(
            job, true, ARRAY(SELECT views[k] FROM generate_series(cardinality(views), n + 1, -1) k));
    END LOOP;
    PERFORM curate_internal.hold_readers(views);
END
$$;
COMMENT ON FUNCTION curate.refresh(regclass, boolean) IS
    'runs the operations that lead to an output again, or lets them judge the new rows';

-- Waits for whoever is redefining a relation or what it reads. A volatile function that starts with
-- this goes on with a snapshot that fits the definitions, unless the transaction keeps an older
-- one.
CREATE FUNCTION curate_internal.lock_as_reader(relation regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_lock_as_reader' LANGUAGE c STRICT;
CREATE FUNCTION curate_internal.await_definitions(relation regclass) RETURNS void
    LANGUAGE sql
BEGIN ATOMIC
    SELECT curate_internal.lock_as_reader(l.relation) FROM curate_internal.lineage(relation) l ORDER BY l.depth;
END;

-- The result of verify. A key's second row counts as a change.
CREATE FUNCTION curate_internal.count_changes(job curate_internal.job, step curate_internal.output)
    RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    differs text := 's.text_hash IS DISTINCT FROM d.text_hash';
BEGIN
    PERFORM curate_internal.use_settings(job, step.metadata);
    IF (job.plan).reads <> '{}' THEN
        differs := differs || ' OR s.inputs_hash IS DISTINCT FROM d.inputs_hash';
    END IF;
    job.plan.listings := curate_internal.listings_sql(job);
    RETURN curate_internal.evaluate(format(
        'SELECT to_jsonb(counts) FROM (
             SELECT count(*) FILTER (WHERE s.present AND d.id IS NOT NULL AND (%s))
                    + count(d.id) - %4$s AS changed,
                    count(*) FILTER (WHERE s.present IS NULL) AS missing, count(*) - count(d.id) AS new
             FROM (SELECT s.*, true AS present FROM (%2$s) s) s FULL JOIN %3$s d ON d.id = s.id) counts',
        differs, curate_internal.scan_hashes(job), step.decisions,
        curate_internal.evaluate(format('SELECT count(*) FROM %s', step.decisions), 0::bigint)), NULL::jsonb)
        || jsonb_build_object('stale_inputs', curate_internal.stale_inputs(step, NULL));
END
$$;

-- It writes nothing, so that it also works in an export's snapshot and on a standby. A caller who has
-- found no changed or missing row in any earlier step, on the same snapshot, may say so.
CREATE FUNCTION curate_internal.verify(
    output regclass, earlier_verified boolean,
    OUT changed bigint, OUT missing bigint, OUT new bigint, OUT stale_inputs text[])
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    step curate_internal.output;
    job curate_internal.job;
BEGIN
    PERFORM curate_internal.await_definitions(output);
    step := curate_internal.some_output(output);
    job := curate_internal.new_job('verify', step.source, curate_internal.arguments(step));
    EXECUTE format('SELECT FROM %s WHERE false; SELECT FROM %s WHERE false', step.source, step.decisions);
    PERFORM curate_internal.check_column(step.source, c, NULL)
    FROM jsonb_array_elements_text(jsonb_build_array(job.id_column, job.text_column)
                                   || coalesce(step.metadata -> 'reads', '[]')) c;
    job.plan := curate_internal.resolve(job);
    job.plan.verified := earlier_verified;
    -- The last step then keeps no row that another drops, so the others matter only for their edits.
    job.plan.steps := ARRAY(
        SELECT s FROM unnest((job.plan).steps) s
        WHERE NOT earlier_verified OR s.view = step.source OR EXISTS (
            SELECT FROM unnest(s.effects) e WHERE e.kind IN ('adds_column', 'removes_lines', 'replaces_spans')));
    job.plan.reads := ARRAY(SELECT jsonb_array_elements_text(step.metadata -> 'reads'));
    SELECT * INTO changed, missing, new, stale_inputs
    FROM jsonb_to_record(curate_internal.call('curate_internal.count_changes', job, step))
         AS r (changed bigint, missing bigint, new bigint, stale_inputs text[]);
END
$$;

CREATE FUNCTION curate.verify(
    output regclass, OUT changed bigint, OUT missing bigint, OUT new bigint, OUT stale_inputs text[])
    LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM curate_internal.verify(output, false);
END;
COMMENT ON FUNCTION curate.verify(regclass) IS
    'how an output''s source and other inputs have changed since it was made';

-- SQL for an output's rows without the views of its chain, each of which would hash the text again
-- and hide the order of the keys. It is NULL where the views must be read: only they give a repeated
-- key one row, and stand for their owner's rights.
CREATE FUNCTION curate_internal.output_rows_sql(output regclass) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step curate_internal.output := curate_internal.find_output(output);
    job curate_internal.job;
BEGIN
    IF step.view IS NULL OR NOT curate_internal.may_bypass(ARRAY[output::oid]) THEN
        RETURN NULL;
    END IF;
    job.corpus := output;
    job.id_column := step.metadata ->> 'id_column';
    job.text_column := step.metadata ->> 'text_column';
    job.plan := curate_internal.resolve(job);
    RETURN CASE WHEN (job.plan).base <> output AND curate_internal.is_unique((job.plan).base, job.id_column)
                THEN curate_internal.joined_rows_sql(job, (job.plan).base) END;
END
$$;

CREATE FUNCTION curate.drop_selection(output regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts curate_internal.output := curate_internal.find_orphan(output);
BEGIN
    IF parts.decisions IS NULL THEN
        parts := curate_internal.some_output(output);
    END IF;
    PERFORM curate_internal.drop_relations(
        ARRAY[parts.view, parts.decisions, parts.scope,
              CASE WHEN curate_internal.owns(parts.record) THEN parts.record END]
        || parts.attachments);
END
$$;
COMMENT ON FUNCTION curate.drop_selection(regclass) IS 'drops all the parts of an output';
