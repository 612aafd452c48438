-- Taking an operation through its steps

-- Calls one of an operation's steps. Without a step fit, the outcome stays as it is.
CREATE FUNCTION curate_internal.take_step(
    job curate_internal.job, step text, INOUT result anyelement, destination text DEFAULT NULL)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name name := (job.operation || '_' || step)::name;
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_proc p
               WHERE p.proname = name AND p.pronamespace = 'curate_internal'::regnamespace) THEN
        EXECUTE format('SELECT * FROM curate_internal.%I(%s)', name,
                       CASE step WHEN 'describe' THEN '$1' WHEN 'fit' THEN '$1, $2' ELSE '$1, $2, $3' END)
        INTO result USING job, result, destination;
    ELSIF step <> 'fit' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('unknown operation "%s"', job.operation),
            HINT = 'The output may be of a newer release. Update pg_curate.';
    END IF;
END
$$;

-- An operation's description of a job, with what the layer knows of it.
CREATE FUNCTION curate_internal.describe(job curate_internal.job, scope regclass)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    description curate_internal.description :=
        curate_internal.take_step(job, 'describe', NULL::curate_internal.description);
    old jsonb := (job.old).metadata;
BEGIN
    IF description.is_complement AND scope IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'only_where cannot go with rest',
            DETAIL = 'Both halves of the split would get the rows that are out of scope.',
            HINT = 'Use group_by, or split the output of a filter.';
    END IF;
    description.effects := coalesce(description.effects, '{}');
    PERFORM curate_internal.check_effects(job.operation, description.effects, job.corpus,
                                          ARRAY[job.id_column, job.text_column], NULL);
    description.reads := ARRAY(
        SELECT DISTINCT c COLLATE "C"
        FROM unnest(description.reads || description.cost_column || (job.options ->> 'group_by')
                    || (SELECT r.reads FROM curate_internal.rules(scope, job.corpus) r)
                    || ARRAY(SELECT e.target FROM unnest(description.effects) e
                             WHERE e.kind = 'replaces_spans')) c
        WHERE c NOT IN (job.id_column, job.text_column) ORDER BY 1);
    description.full_because := coalesce(old ->> 'full_because', description.full_because, CASE
        WHEN old #> '{summary, rows_in}' = coalesce(old #> '{summary, rows_out_of_scope}', '0')
            THEN 'it was fitted on no rows'
        WHEN (description.reads = '{}') <> (old -> 'reads' = '[]') THEN 'it reads other columns now'
        -- What was fitted to the scores of one classifier says nothing of another's.
        WHEN job.only_new AND curate_internal.earlier_fits(job.corpus) <> old -> 'earlier_fits' AND EXISTS (
            SELECT FROM curate_internal.steps(job.corpus) s, unnest(s.effects) e
            WHERE e.kind = 'adds_column' AND e.target = ANY (description.reads)
              AND NOT old -> 'earlier_fits' ? (s.metadata ->> 'fitted_at'))
            THEN 'an earlier step has made a column that it reads anew' END);
    RETURN description;
END
$$;

-- Gives a job's decisions a hash of the other columns that were read, and a primary key unless they
-- go to a work table. A key that is repeated in the corpus multiplies in the join, so that is
-- counted apart.
CREATE FUNCTION curate_internal.complete_decisions(
    job curate_internal.job, judged regclass, reads text[], destination text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    decisions regclass := judged;
BEGIN
    IF reads <> '{}' THEN
        decisions := curate_internal.create_table_as(destination, format(
            'SELECT d.*, s.inputs_hash FROM %s d
             LEFT JOIN (SELECT s.%I AS id, %s AS inputs_hash FROM (%s) s %s) s USING (id)',
            judged, job.id_column, curate_internal.hash_sql(reads), curate_internal.metadata(job),
            curate_internal.fence(job)));
    END IF;
    IF destination <> '' THEN
        BEGIN
            EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (id)', decisions);
        EXCEPTION WHEN unique_violation OR not_null_violation THEN
            PERFORM curate_internal.check_keys(job),
                    curate_internal.check_unique(format('TABLE %s', decisions));
            RAISE;
        END;
    ELSIF NOT job.only_new THEN
        PERFORM curate_internal.check_keys(job),
                curate_internal.check_unique(format('SELECT id FROM %s WHERE id IS NULL', decisions));
    END IF;
    RETURN decisions;
END
$$;

-- Describes, fits and judges. New decisions of an old output go to a work table, from which only
-- the differences are copied. A draft that comes with a state has its partner's fit.
CREATE FUNCTION curate_internal.make_decisions(job curate_internal.job, draft curate_internal.draft)
    RETURNS curate_internal.draft
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old curate_internal.output := job.old;
    earlier_fits jsonb := curate_internal.earlier_fits(job.corpus);
    destination text := CASE WHEN old.decisions IS NULL
                             THEN format('%I.%I', job.schema_name, job.view_name || '_decisions') ELSE '' END;
    outcome curate_internal.outcome := draft.outcome;
    description curate_internal.description;
    scoped curate_internal.job;
    keys regclass;
    any_old boolean;
    outside regclass;
BEGIN
    -- The view reads every column, so find out now if the role may not.
    EXECUTE format('SELECT s.* FROM %s s WHERE false', job.corpus);
    PERFORM curate_internal.move_decisions(job);
    IF job.options ->> 'only_where' IS NOT NULL THEN
        draft.scope := curate_internal.store_rules(
            job, jsonb_build_object('only_where', job.options -> 'only_where'), '_scope', old.scope);
    END IF;
    description := curate_internal.describe(job, draft.scope);
    job.options := coalesce(description.options, job.options);
    job.plan.cost_column := description.cost_column;
    outcome.effects := description.effects;
    outcome.inputs := coalesce(description.inputs, '{}');
    outcome.attachments := coalesce(description.attachments, job.attachments);

    IF job.only_new AND description.full_because IS NULL THEN
        SELECT * INTO keys, any_old FROM curate_internal.find_new_rows(job, description, earlier_fits);
        description.full_because := (SELECT string_agg(name, ' and ') || ' changed'
                                     FROM unnest(curate_internal.stale_inputs(old, keys)) name);
    END IF;
    IF job.only_new AND description.full_because IS NOT NULL THEN
        RAISE NOTICE 'refreshing % in full, because %', old.view, description.full_because;
        job.only_new := false;
        keys := NULL;
    ELSIF job.only_new THEN
        job.settled := format('(SELECT * FROM %s WHERE reason <> ''out_of_scope'')', old.decisions);
        outcome.state := curate_internal.state(old.view);
        outcome.summary := jsonb_build_object('threshold', old.metadata #> '{summary, threshold}');
        draft.fitted_at := CASE WHEN NOT any_old OR (curate_internal.text_edit(old.effects)).kind IS NULL
                                THEN old.metadata -> 'fitted_at' END;
    END IF;

    job.plan.keys := keys;
    IF draft.scope IS NOT NULL THEN
        SELECT * INTO keys, outside FROM curate_internal.split_by_scope(job, draft.scope);
    END IF;
    scoped := curate_internal.narrowed(job, keys, description.reads);
    IF job.caller_path IS NULL AND description.cost_column IS NOT NULL THEN
        scoped.plan.cost_per_byte := curate_internal.estimate_cost(scoped);
    END IF;
    IF NOT job.only_new AND outcome.state IS NULL THEN
        outcome := curate_internal.take_step(scoped, 'fit', outcome);
    END IF;
    outcome := curate_internal.take_step(scoped, 'judge', outcome,
                                         CASE description.reads WHEN '{}' THEN destination ELSE '' END);

    IF curate_internal.looks_like_decisions(outcome.decisions) IS NOT TRUE THEN
        RAISE invalid_function_definition USING
            MESSAGE = format('operation "%s" made invalid decisions', job.operation),
            DETAIL = 'They must start with the columns id, kept, score, reason and text_hash.';
    END IF;
    PERFORM curate_internal.check_effects(job.operation, outcome.effects, job.corpus,
                                          ARRAY[job.id_column, job.text_column], outcome.decisions);
    PERFORM curate_internal.pass_by(job, outside, outcome) WHERE outside IS NOT NULL;
    outcome.decisions := curate_internal.complete_decisions(
        CASE WHEN outside IS NULL THEN scoped ELSE job END, outcome.decisions, description.reads, destination);

    draft.outcome := outcome;
    draft.only_new := job.only_new;
    draft.details := draft.details || jsonb_build_object(
        'arguments', job.options, 'reads', description.reads, 'partner', description.partner,
        'earlier_fits', earlier_fits, 'inputs', outcome.inputs,
        'fingerprints', ARRAY(SELECT curate_internal.fingerprint(i) FROM unnest(
            curate_internal.all_inputs(outcome.inputs, draft.scope || outcome.attachments)) i));
    RETURN draft;
END
$$;
