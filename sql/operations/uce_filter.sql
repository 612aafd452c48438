-- The operation uce_filter. The driver of its methods greedy and one_shot is src/operations/uce_filter/rounds_driver.c.

CREATE FUNCTION curate_internal.tally_step(internal, bytea, bytea, text, bytea) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.tally_step(internal, bytea, bytea, text, bytea) IS
    'aggregate transition function';

CREATE FUNCTION curate_internal.tally_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.tally_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate_internal.tally_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_tally_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.tally_serialize(internal) IS 'aggregate serial and final function';

CREATE FUNCTION curate_internal.tally_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.tally_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE AGGREGATE curate_internal.tally(key bytea, grp bytea, text text, plan bytea) (
    SFUNC = curate_internal.tally_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate_internal.tally_serialize, COMBINEFUNC = curate_internal.tally_combine,
    SERIALFUNC = curate_internal.tally_serialize, DESERIALFUNC = curate_internal.tally_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate_internal.tally(bytea, bytea, text, bytea) IS
    'the counts or the histogram of the units that survive a plan';

CREATE FUNCTION curate_internal.candidates(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_candidates'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.candidates(bytea, bytea, text, bytea) IS
    'the units of a document that lie near the cut';

CREATE FUNCTION curate_internal.verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_verdict'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.verdict(bytea, bytea, text, bytea) IS
    'what a finished plan decides about a document';

CREATE FUNCTION curate_internal.filter_in_rounds(
    job curate_internal.job, target curate.unigram, tally_sql text, candidates_sql text,
    verdict_sql text, OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_filter_in_rounds'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.filter_in_rounds(
    curate_internal.job, curate.unigram, text, text, text) IS
    'runs the passes of the methods greedy and one_shot';

CREATE FUNCTION curate_internal.uce_filter_describe(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate_internal.one_of(job, '{keep, keep_words, keep_units, keep_cost}');
    unit text := curate_internal.choice(job, 'unit', '{line, passage, document}');
    method text := curate_internal.choice(job, 'method', '{greedy, one_shot, priced}');
    cost_column text := job.options ->> 'cost_column';
    whole_column text := job.options ->> 'whole_column';
BEGIN
    job.options := '{"cut_cost": 2}' || job.options;
    PERFORM curate_internal.positive(
                job, budget_name, CASE WHEN budget_name IN ('keep', 'keep_units') THEN 1 ELSE 1e18 END),
            curate_internal.positive(job, 'rounds', 100), curate_internal.option(job, 'target');
    job := curate_internal.with_costs(job, budget_name);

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
        job.reads := job.reads || whole_column;
    END IF;
    IF method = 'priced' THEN
        job.fingerprint := curate_internal.target_fingerprint((job.options ->> 'target')::regclass);
    ELSE
        job.full_because := format('method "%s" ranks all rows together', method);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.uce_filter_describe(curate_internal.job) IS
    'checks the options of uce_filter';

CREATE FUNCTION curate_internal.uce_filter_judge(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    call text := format('(%s, %s, %s, $1)', job.key, job.grp, job.text);
    target curate.unigram := curate_internal.target((job.options ->> 'target')::regclass,
                                                    job.options ->> 'tokenizer');
BEGIN
    IF job.options ->> 'method' = 'priced' THEN
        RETURN curate_internal.judge_by_prices(job, target);
    END IF;
    job.summary := to_jsonb(curate_internal.filter_in_rounds(
        job, target,
        curate_internal.scan_total(job, 'curate_internal.tally' || call),
        curate_internal.scan(job, ARRAY['candidates', 'curate_internal.candidates' || call],
                             sparse => true),
        curate_internal.scan(job, ARRAY['verdict', 'curate_internal.verdict' || call])));
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.uce_filter_judge(curate_internal.job) IS
    'makes the decisions of uce_filter';

CREATE FUNCTION curate.uce_filter(
    corpus regclass,
    target regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    keep_units numeric DEFAULT NULL,
    unit text DEFAULT 'line',
    method text DEFAULT NULL,
    rounds integer DEFAULT 4,
    group_by text DEFAULT NULL,
    tokenizer text DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    cut_cost numeric DEFAULT 2,
    whole_column text DEFAULT NULL,
    cost_column text DEFAULT NULL,
    keep_cost numeric DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'uce_filter', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate_internal.qualified(target), 'keep', keep, 'keep_words', keep_words,
            'keep_units', keep_units, 'unit', unit, 'rounds', rounds,
            'method', coalesce(method, CASE unit WHEN 'passage' THEN 'priced' ELSE 'greedy' END),
            'group_by', group_by, 'tokenizer', tokenizer, 'id_column', id_column,
            'text_column', text_column, 'cut_cost', cut_cost, 'whole_column', whole_column,
            'cost_column', cost_column, 'keep_cost', keep_cost));
COMMENT ON FUNCTION curate.uce_filter(
    regclass, regclass, text, numeric, numeric, numeric, text, text, integer, text, text, text,
    text, boolean, numeric, text, text, numeric) IS
    'removes the lines, passages or documents that raise UCE most';

