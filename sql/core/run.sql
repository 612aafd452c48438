-- The one path that every operation and every refresh takes

-- A refresh runs as the output's owner. So does a replace over row security, where decisions made
-- with another's rights would tell of hidden rows. Only what needs CREATE, and runs nobody's code,
-- is done with the caller's rights. Returns the summary.
CREATE FUNCTION curate_internal.perform(job curate_internal.job, draft curate_internal.draft)
    RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner regrole := curate_internal.owner_of(coalesce((job.old).view, (job.old).decisions));
    role regrole := quote_ident(current_user)::regrole;
    step curate_internal.output;
BEGIN
    draft.details := jsonb_build_object('settings', curate_internal.use_settings(
        job, CASE WHEN job.caller_path IS NULL THEN (job.old).metadata END));
    IF owner IS NOT NULL AND (job.caller_path IS NULL OR curate_internal.reads_secured_rows(job.corpus)) THEN
        role := owner;
        PERFORM curate_internal.hand_over(job.old, owner);
    END IF;
    draft := curate_internal.call_as(role, 'curate_internal.make_decisions', job, draft);

    step.source := job.corpus;
    step.decisions := (draft.outcome).decisions;
    step.effects := (draft.outcome).effects;
    step.record := curate_internal.record_table(job);
    step.metadata := curate_internal.view_traits(job, step);
    draft.record := step.record;
    draft.traits := step.metadata;
    draft.redefined := NOT curate_internal.can_reuse_view(job, step);
    PERFORM curate_internal.define_view(job, draft, step, role) WHERE draft.redefined;
    step.view := format('%I.%I', job.schema_name, job.view_name);
    PERFORM curate_internal.hand_over(step, role) WHERE role = owner;

    draft := curate_internal.call_as(role, 'curate_internal.publish', job, draft);
    PERFORM curate_internal.hand_over(curate_internal.find_output(step.view), owner) WHERE role <> owner;
    RETURN (draft.outcome).summary;
END
$$;

-- Gives a job the name of its output.
CREATE FUNCTION curate_internal.name_job(
    job curate_internal.job, output text, default_schema text, caller_path name[])
    RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT * INTO job.schema_name, job.view_name
    FROM curate_internal.new_name(output, '_decisions',
                                  CASE WHEN curate_internal.is_temporary(job.corpus) THEN 'pg_temp'
                                       ELSE default_schema END);
    IF job.schema_name = pg_my_temp_schema()::regnamespace::text THEN
        job.schema_name := 'pg_temp';
    END IF;
    IF caller_path IS NOT NULL THEN
        job.caller_path := coalesce((SELECT string_agg(quote_ident(s), ', ')
                                     FROM unnest(caller_path) s), '');
    END IF;
    RETURN job;
END
$$;

-- The job that refreshes an output.
CREATE FUNCTION curate_internal.job_of(output curate_internal.output) RETURNS curate_internal.job
    LANGUAGE sql STABLE
    RETURN curate_internal.name_job(
        curate_internal.new_job((output).metadata ->> 'operation', (output).source,
                                curate_internal.arguments(output)),
        curate_internal.qualified((output).view), NULL, NULL);

-- Runs a job, and then any partner that has another fit, with this one. Compiling expressions gains
-- nothing where the time goes into functions.
CREATE FUNCTION curate_internal.start(
    job curate_internal.job, replace boolean, later regclass[] DEFAULT NULL, state bytea DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    draft curate_internal.draft;
    summary curate.summary;
    output curate_internal.output;
    partner curate_internal.output;
BEGIN
    PERFORM curate_internal.check_corpus(job);
    IF job.caller_path IS NOT NULL AND job.schema_name <> 'pg_temp'
        AND NOT has_schema_privilege(job.schema_name, 'CREATE')
    THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for schema %I', job.schema_name);
    END IF;
    job := curate_internal.claim_output(job, replace);
    job.plan := curate_internal.resolve(job);
    draft.later := later;
    draft.outcome.state := state;
    summary := jsonb_populate_record(summary, curate_internal.call('curate_internal.perform', job, draft));

    output := curate_internal.find_output(summary.output);
    FOR partner IN SELECT * FROM curate_internal.partners(output) p
                   WHERE state IS NULL AND output.metadata ->> 'partner' IS NOT NULL
                     AND p.metadata -> 'state_hash' IS DISTINCT FROM output.metadata -> 'state_hash'
    LOOP
        RAISE NOTICE 'refreshing % too, so that it shares no row with %', partner.view, output.view;
        PERFORM curate_internal.start(curate_internal.job_of(partner), true, NULL,
                                      curate_internal.state(output.view));
    END LOOP;
    PERFORM curate_internal.hold_readers(ARRAY[output.view]) WHERE later IS NULL;
    RETURN summary;
END
$$;

-- Runs an operation for its public function, whose search_path it still has.
CREATE FUNCTION curate_internal.run(
    operation text, corpus regclass, output text, id_column text, text_column text, replace boolean,
    only_where text, options jsonb)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.start(curate_internal.name_job(
        curate_internal.new_job(operation, corpus, options || pg_catalog.jsonb_build_object(
            'id_column', id_column, 'text_column', text_column, 'only_where', only_where)),
        output, pg_catalog.current_schema()::text, pg_catalog.current_schemas(false)), replace);
