-- The operation uce_filter. The driver of its methods greedy and one_shot is src/operations/uce_filter/rounds_driver.c.

CREATE FUNCTION curate_internal.tally_step(bytea, bytea, bytea, text, bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.tally_combine(bytea, bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_tally_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- The counts or the histogram of the units that survive a plan.
CREATE AGGREGATE curate_internal.tally(key bytea, grp bytea, text text, plan bytea) (
    SFUNC = curate_internal.tally_step, STYPE = bytea, SSPACE = 262144,
    COMBINEFUNC = curate_internal.tally_combine, PARALLEL = SAFE);

-- The units of a document that lie near the cut.
CREATE FUNCTION curate_internal.candidates(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_candidates'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- What a finished plan decides about a document.
CREATE FUNCTION curate_internal.verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_verdict'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- Runs the passes of the methods greedy and one_shot.
CREATE FUNCTION curate_internal.judge_in_rounds(
    job curate_internal.job, target curate.unigram, tally_sql text, candidates_sql text,
    verdict_sql text, destination text,
    OUT decisions regclass, OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_judge_in_rounds'
    LANGUAGE c STRICT;

CREATE FUNCTION curate_internal.uce_filter_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate_internal.one_of(job, '{keep, keep_words, keep_units, keep_cost}');
    unit text := curate_internal.choice(job, 'unit', '{line, passage, document}');
    method text := curate_internal.choice(job, 'method', '{greedy, one_shot, priced}');
    cost_column text := job.options ->> 'cost_column';
    whole_column text := job.options ->> 'whole_column';
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(
                job, budget_name, CASE WHEN budget_name IN ('keep', 'keep_units') THEN 1 ELSE 1e18 END),
            curate_internal.positive(job, 'rounds', 100), curate_internal.option(job, 'target');
    description.cost_column := curate_internal.cost_column(job, budget_name);

    IF curate_internal.option(job, 'cut_cost')::numeric NOT BETWEEN 0 AND 1e9 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cut_cost must be between 0 and 1000000000, not %s',
                             job.options ->> 'cut_cost');
    ELSIF method <> 'one_shot' AND budget_name = 'keep_units' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'keep_units needs method => ''one_shot''',
            HINT = format('The %s method takes a budget in words: keep or keep_words.', method);
    ELSIF method <> 'priced' AND (unit = 'passage' OR cost_column IS NOT NULL) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s needs method => ''priced''',
                             CASE unit WHEN 'passage' THEN 'unit "passage"' ELSE 'cost_column' END);
    ELSIF unit <> 'passage' AND whole_column IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'whole_column needs unit => ''passage''';
    END IF;

    IF cost_column IS NOT NULL THEN
        PERFORM curate_internal.check_column(job.corpus, cost_column, '{bigint, integer, smallint}');
    END IF;
    IF whole_column IS NOT NULL THEN
        PERFORM curate_internal.check_column(job.corpus, whole_column, '{boolean}');
        description.reads := description.reads || whole_column;
    END IF;

    description.inputs := ARRAY[curate_internal.target_input((job.options ->> 'target')::regclass)];
    description.effects := ARRAY[curate_internal.new_effect('drops_rows'), curate_internal.new_effect(
        'sums', '{words_in, words_out}'::text[]
                || CASE WHEN cost_column IS NOT NULL THEN '{cost_in, cost_out}'::text[] END)];
    IF unit <> 'document' THEN
        description.effects := description.effects
                               || curate_internal.new_effect('removes_lines', '{removed_lines}');
    END IF;
    description.full_because := CASE
        WHEN method <> 'priced' THEN format('method "%s" ranks all rows together', method)
        WHEN unit = 'passage' AND (job.old).metadata ->> 'extension_version' LIKE '1.1.%'
        THEN 'an earlier release cut its passages'
        WHEN budget_name <> 'keep' THEN 'its budget is a fixed amount'
        WHEN (job.old).metadata #> '{summary, words_in}' = '0' THEN 'it was fitted on no words' END;
    RETURN description;
END
$$;

CREATE FUNCTION curate_internal.uce_filter_target(job curate_internal.job) RETURNS curate.unigram
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.evaluate(format('SELECT curate_internal.target(%L, %L)', job.options ->> 'target',
                                           job.options ->> 'tokenizer'), NULL::curate.unigram)
$$;

-- Warns if much of a sample is in another language than the target. A fit of prices does so too.
CREATE FUNCTION curate_internal.check_language(job curate_internal.job, target curate.unigram, sample_sql text)
    RETURNS void
    AS 'MODULE_PATHNAME', 'curate_check_language'
    LANGUAGE c STRICT;

-- The methods that go in rounds rank all rows together, and so have nothing to store.
CREATE FUNCTION curate_internal.uce_filter_fit(job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE job.options ->> 'method' WHEN 'priced' THEN curate_internal.fit_by_prices(job, outcome)
                ELSE outcome END;
END
$$;

CREATE FUNCTION curate_internal.uce_filter_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    call text := format('(%s, %s, %s, $1)', job.key, job.grp, job.text);
    target curate.unigram;
    result record;
BEGIN
    IF job.options ->> 'method' = 'priced' THEN
        RETURN curate_internal.judge_by_prices(job, outcome, destination);
    END IF;
    target := curate_internal.uce_filter_target(job);
    PERFORM curate_internal.check_language(job, target, curate_internal.scan_bytes(
        job, 'curate_internal.price_sample' || curate_internal.price_arguments(job),
        curate_internal.draw_below('language', job.key, curate_internal.share_of_rows(job, 300))));
    result := curate_internal.judge_in_rounds(
        job, target,
        curate_internal.scan_total(job, format('curate_internal.tally(%s, %s, %s, %s)', job.key, job.grp,
                                               job.text, curate_internal.total_parameter(job))),
        curate_internal.scan(job, ARRAY['candidates', 'curate_internal.candidates' || call],
                             sparse => true),
        curate_internal.scan(job, ARRAY['verdict', 'curate_internal.verdict' || call]), destination);
    outcome.decisions := result.decisions;
    outcome.summary := to_jsonb(result) - 'decisions';
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.uce_filter(
    corpus regclass,
    target regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    keep_units numeric DEFAULT NULL,
    unit text DEFAULT 'document',
    method text DEFAULT NULL,
    rounds integer DEFAULT NULL,
    group_by text DEFAULT NULL,
    tokenizer text DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    cut_cost numeric DEFAULT 2,
    whole_column text DEFAULT NULL,
    cost_column text DEFAULT NULL,
    keep_cost numeric DEFAULT NULL,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'uce_filter', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'target', curate_internal.qualified(target), 'keep', keep, 'keep_words', keep_words,
            'keep_units', keep_units, 'unit', unit, 'rounds', coalesce(rounds, 4),
            'method', coalesce(method, CASE WHEN unit = 'line' OR (unit = 'document' AND rounds IS NOT NULL)
                                            THEN 'greedy' ELSE 'priced' END),
            'group_by', group_by, 'tokenizer', tokenizer, 'cut_cost', cut_cost, 'whole_column', whole_column,
            'cost_column', cost_column, 'keep_cost', keep_cost));
COMMENT ON FUNCTION curate.uce_filter(
    regclass, regclass, text, numeric, numeric, numeric, text, text, integer, text, text, text,
    text, boolean, numeric, text, text, numeric, text) IS
    'keeps the documents, passages or lines whose words are most like a target''s';
