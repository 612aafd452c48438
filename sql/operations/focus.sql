-- The operation focus. Its driver is src/operations/focus/driver.c, and it reads losses as prune does.

-- Chooses the facts, and decides each row.
CREATE FUNCTION curate_internal.drive_focus(
    job curate_internal.job, query text, by_span boolean, nlosses bigint, progress float8,
    destination text, OUT decisions regclass, OUT threshold float8, OUT facts bigint,
    OUT facts_correct bigint, OUT facts_chosen bigint)
    AS 'MODULE_PATHNAME', 'curate_drive_focus'
    LANGUAGE c STRICT;

CREATE FUNCTION curate_internal.focus_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.option(job, 'progress'), curate_internal.check_losses(job);
    description.full_because := 'how many facts it chooses depends on all of them';
    RETURN description;
END
$$;

CREATE FUNCTION curate_internal.focus_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    run text := curate_internal.only_run(job);
    losses text := concat(curate_internal.chosen_losses(job), ' AND run = ' || quote_literal(run));
    nlosses bigint;
    nfacts bigint;
    nspans bigint;
    last_step bigint;
    by_span boolean;
    judged record;
BEGIN
    SELECT counts[1], counts[2], counts[3], counts[4] INTO nlosses, nfacts, nspans, last_step
    FROM curate_internal.evaluate(format(
        'SELECT ARRAY[count(*), count(correct), count(correct) FILTER (WHERE span IS NOT NULL),
                      CASE count(step) WHEN count(*) THEN max(step) END] FROM (%s) l', losses),
        NULL::bigint[]) counts;
    IF nfacts = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format(CASE nlosses WHEN 0 THEN '%s has no losses'
                                          ELSE '%s does not say which facts were right' END,
                             job.options ->> 'losses'),
            DETAIL = 'focus needs losses of spans or of answers, with a value in "correct".',
            HINT = 'Score with --find-facts, --spans-column or --answer-after. '
                   'For losses of whole rows, use curate.prune.';
    END IF;
    by_span := nspans > 0;
    nfacts := CASE WHEN by_span THEN nspans ELSE nfacts END;
    IF nfacts < nlosses THEN
        RAISE NOTICE 'ranking only the losses of %, which are % of %',
            CASE WHEN by_span THEN 'spans' ELSE 'answers' END, nfacts, nlosses;
    END IF;

    judged := curate_internal.drive_focus(
        job,
        curate_internal.rows_with_losses(job, curate_internal.rows_to_rank(job, by_text => true),
                                         losses || ' AND correct IS NOT NULL', by_span, by_text => true),
        by_span, nfacts, (job.options ->> 'progress')::float8, destination);
    outcome.decisions := judged.decisions;
    outcome.summary := to_jsonb(judged) - 'decisions';
    outcome.inputs := curate_internal.losses_read(job, run, (job.options ->> 'first_step')::bigint, last_step);
    outcome.effects := ARRAY[CASE WHEN by_span
                                  THEN curate_internal.new_effect('weighs_spans', '{weighted_spans, weights}')
                                  ELSE curate_internal.new_effect('drops_rows') END];
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.focus(
    corpus regclass,
    losses regclass,
    output text,
    run text DEFAULT NULL,
    progress numeric DEFAULT 1,
    group_by text DEFAULT NULL,
    first_step bigint DEFAULT NULL,
    step bigint DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'focus', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'losses', curate_internal.qualified(losses), 'run', run, 'progress', progress,
            'group_by', group_by, 'first_step', first_step, 'step', step));
COMMENT ON FUNCTION curate.focus(
    regclass, regclass, text, text, numeric, text, bigint, bigint, text, text, boolean, text) IS
    'favours as many facts as the losses show that the model can hold';
