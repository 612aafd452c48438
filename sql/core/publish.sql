-- The end of every job: its decisions become an output

-- The counts, sums and digest of some decisions. One effect of the three oldest kinds enters the
-- digest as ranges, and any other as a hash.
CREATE FUNCTION curate_internal.summarize(
    decisions regclass, effects curate_internal.effect[], scoped boolean)
    RETURNS jsonb
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.evaluate(format(
        'SELECT to_jsonb(s) FROM (
             SELECT count(*) AS rows_in, count(*) FILTER (WHERE kept) AS rows_out, %s %s
                    curate_internal.digest(curate_internal.bytes(id), text_hash, %s, %s)
                        FILTER (WHERE kept) AS digest
             FROM %s s) s',
        (SELECT string_agg(format('coalesce(sum(%1$I), 0) AS %1$I,', c), ' ')
         FROM unnest(effects) e, unnest(e.columns) c WHERE e.kind = 'sums'),
        CASE WHEN scoped THEN 'count(*) FILTER (WHERE reason = ''out_of_scope'') AS rows_out_of_scope,' END,
        CASE WHEN ranges.kind IS NULL THEN 'NULL'
             WHEN ranges.kind = 'repeats_rows'
             THEN format('CASE WHEN %1$I > 1 THEN int4multirange(int4range(0, %1$I)) END', ranges.columns[1])
             ELSE quote_ident(ranges.columns[1]) END,
        (SELECT CASE WHEN count(*) = 0 THEN 'NULL' ELSE curate_internal.hash_sql(array_agg(c)) END
         FROM unnest(effects) e, unnest(e.columns) c
         WHERE e.kind <> 'sums' AND e.columns IS DISTINCT FROM ranges.columns),
        decisions), NULL::jsonb)
    FROM curate_internal.find_effect(effects, 'removes_lines', 'masks_spans', 'repeats_rows') ranges
$$;

-- The table for an output's record, which is made if need be.
CREATE FUNCTION curate_internal.record_table(job curate_internal.job) RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text;
    leftover regclass;
BEGIN
    IF curate_internal.owns((job.old).record) THEN
        RETURN (job.old).record;
    END IF;
    FOR n IN 0 .. 999 LOOP
        name := format('%I.%I', job.schema_name, concat(job.view_name, '_record', nullif(n, 0)));
        leftover := to_regclass(name);
        IF leftover IS NULL THEN
            EXECUTE format(
                'CREATE TABLE %1$s (
                     pg_curate_format integer NOT NULL, layout bigint NOT NULL,
                     output regclass NOT NULL, decisions regclass NOT NULL,
                     attachments regclass[] NOT NULL, header jsonb NOT NULL, details jsonb NOT NULL,
                     state bytea);
                 ALTER TABLE %1$s ALTER state SET STORAGE EXTERNAL', name);
            RETURN name::regclass;
        -- An output that was dropped part by part may have left its record.
        ELSIF curate_internal.owns(leftover)
            AND curate_internal.starts_with_columns(leftover, '{pg_curate_format}')
            AND curate_internal.existing(
                ARRAY[(curate_internal.read_record(leftover, false)).decisions]) = '{}'
            AND NOT EXISTS (SELECT FROM curate_internal.view_inputs i WHERE i.input = leftover)
        THEN
            RETURN leftover;
        END IF;
    END LOOP;
    RAISE duplicate_table USING MESSAGE = format('relation %s already exists', name);
END
$$;

-- Version of the ICU library in use.
CREATE FUNCTION curate_internal.icu_version() RETURNS text
    AS 'MODULE_PATHNAME', 'curate_icu_version'
    LANGUAGE c STABLE STRICT PARALLEL SAFE;

-- Stores how an output was made.
CREATE FUNCTION curate_internal.write_record(
    job curate_internal.job, draft curate_internal.draft, decisions regclass)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outcome curate_internal.outcome := draft.outcome;
    view regclass := format('%I.%I', job.schema_name, job.view_name);
    attachments regclass[] := array_remove(draft.scope || outcome.attachments, NULL);
    now jsonb := to_jsonb(clock_timestamp());
    header jsonb := jsonb_build_object(
        'operation', job.operation, 'id_column', job.id_column, 'text_column', job.text_column,
        'columns', draft.traits -> 'decisions', 'effects', outcome.effects, 'view', draft.traits,
        'scoped', draft.scope IS NOT NULL, 'names', (ARRAY[view, decisions] || attachments)::text[],
        'created_at', now, 'fitted_at', coalesce(draft.fitted_at, now),
        'extension_version', (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'pg_curate'),
        'icu_version', curate_internal.icu_version());
    details jsonb := draft.details || jsonb_build_object(
        'summary', outcome.summary, 'state_hash', curate_internal.hash_on(0, outcome.state)::text);
BEGIN
    IF NOT draft.redefined THEN
        EXECUTE format('UPDATE %s SET attachments = $1, header = $2, details = $3,
                                      state = CASE WHEN state = $4 THEN state ELSE $4 END', draft.record)
        USING attachments, header, details, outcome.state;
    ELSE
        EXECUTE format('DELETE FROM %1$s; INSERT INTO %1$s VALUES (3, $1, $2, $3, $4, $5, $6, $7)', draft.record)
        USING curate_internal.hash_on(0, convert_to(now::text, 'UTF8')), view, decisions, attachments, header,
              details, outcome.state;
    END IF;
END
$$;

-- Makes an output's decisions equal to fresh ones, or with only_new adds these. Rows that have not
-- changed stay as they are, so a nightly run leaves little to vacuum.
CREATE FUNCTION curate_internal.merge(decisions regclass, fresh regclass, only_new boolean)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off
AS $$
BEGIN
    EXECUTE (SELECT format(
        CASE WHEN only_new THEN 'INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n'
        ELSE 'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.id = o.id);
              UPDATE %1$s o SET %6$s FROM %2$s n
                  WHERE n.id = o.id AND (%4$s) IS DISTINCT FROM (%5$s);
              INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n
                  WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.id = n.id)' END,
        decisions, fresh, string_agg(quote_ident(c.name), ', '), string_agg(format('o.%I', c.name), ', '),
        string_agg(format('n.%I', c.name), ', '),
        string_agg(format('%1$I = n.%1$I', c.name), ', ') FILTER (WHERE c.name <> 'id'))
    FROM curate_internal.columns(fresh) c);
END
$$;

-- Stores a job's decisions and its record. This may run their owner's code.
CREATE FUNCTION curate_internal.publish(job curate_internal.job, draft curate_internal.draft)
    RETURNS curate_internal.draft
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old curate_internal.output := job.old;
    outcome curate_internal.outcome := draft.outcome;
    decisions regclass := coalesce(old.decisions, outcome.decisions);
    summary jsonb;
BEGIN
    IF old.decisions IS NOT NULL THEN
        -- Columns that the user added are not in the record, and stay.
        EXECUTE (SELECT concat('ALTER TABLE ' || decisions::text || string_agg(format(' DROP %I', c.name), ','))
                 FROM curate_internal.columns(decisions) c
                 WHERE (old.metadata -> 'columns' ? c.name
                        OR c.name IN (SELECT unnest(e.columns) FROM unnest(old.effects) e))
                   AND NOT curate_internal.has_column(outcome.decisions, c.name));
        IF curate_internal.commented_record(decisions) IS NOT NULL THEN
            EXECUTE format('COMMENT ON TABLE %s IS NULL', decisions);
        END IF;
        PERFORM curate_internal.merge(decisions, outcome.decisions, draft.only_new);
    END IF;

    summary := curate_internal.summarize(CASE WHEN draft.only_new THEN decisions ELSE outcome.decisions END,
                                         outcome.effects, draft.scope IS NOT NULL);
    IF summary -> 'rows_out' < summary -> 'rows_in'
        AND (curate_internal.find_effect(outcome.effects, 'drops_rows')).kind IS NULL
    THEN
        RAISE invalid_function_definition USING MESSAGE = format(
            'operation "%s" drops rows, but does not declare the effect "drops_rows"', job.operation);
    END IF;
    draft.outcome.summary := to_jsonb(jsonb_populate_record(NULL::curate.summary, '{}')) || summary
        || coalesce(outcome.summary, '{}')
        || jsonb_build_object('output', format('%I.%I', job.schema_name, job.view_name)::regclass);
    PERFORM curate_internal.write_record(job, draft, decisions);
    PERFORM curate_internal.drop_relations(ARRAY(
        SELECT unnest(old.scope || old.attachments) EXCEPT SELECT unnest(draft.scope || outcome.attachments)));
    IF NOT draft.only_new THEN
        EXECUTE format('ANALYZE %s (id, kept)', decisions);
    END IF;
    RETURN draft;
END
$$;
