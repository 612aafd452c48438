-- The operation uce_filter. Its driver is src/ops/uce_filter.c.

CREATE FUNCTION curate._tally_step(internal, bytea, bytea, text, bytea) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._tally_step(internal, bytea, bytea, text, bytea) IS
    'aggregate transition function';

CREATE FUNCTION curate._tally_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_combine'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION curate._tally_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_tally_serialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_serialize(internal) IS 'aggregate serial and final function';

CREATE FUNCTION curate._tally_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_tally_deserialize'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._tally_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE AGGREGATE curate._tally(key bytea, grp bytea, text text, plan bytea) (
    SFUNC = curate._tally_step, STYPE = internal, SSPACE = 262144,
    FINALFUNC = curate._tally_serialize, COMBINEFUNC = curate._tally_combine,
    SERIALFUNC = curate._tally_serialize, DESERIALFUNC = curate._tally_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate._tally(bytea, bytea, text, bytea) IS
    'the counts or the histogram of the units that survive a plan';

CREATE FUNCTION curate._candidates(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_candidates'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._candidates(bytea, bytea, text, bytea) IS
    'the units of a document that lie near the cut';

CREATE FUNCTION curate._verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_verdict'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate._verdict(bytea, bytea, text, bytea) IS
    'what a finished plan decides about a document';

CREATE FUNCTION curate._drive_filter(
    job curate._job, target curate.unigram, tally_sql text, candidates_sql text, verdict_sql text,
    by_line boolean, greedy boolean, rounds integer, budget_name text, budget numeric,
    OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_uce_filter'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate._drive_filter(
    curate._job, curate.unigram, text, text, text, boolean, boolean, integer, text, numeric) IS
    'runs the passes of uce_filter';

CREATE FUNCTION curate._uce_filter(
    job curate._job, OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate._one_of(job, '{keep, keep_words, keep_units}');
    budget numeric := curate._positive(job, budget_name,
                                       CASE budget_name WHEN 'keep_words' THEN 1e18 ELSE 1 END);
    by_line boolean := curate._choice(job, 'unit', '{line, document}') = 'line';
    greedy boolean := curate._choice(job, 'method', '{greedy, one_shot}') = 'greedy';
    rounds integer := curate._positive(job, 'rounds', 100)::integer;
    call text := format('(curate._bytes(s.%I), %s, s.%I::text, $1)',
                        job.id_column, curate._group_sql(job), job.text_column);
    -- A function in a plain select list stays here. Inside an aggregate it goes to the shard.
    per_row text[] := ARRAY[
        'SELECT s.%1$I, curate.%2$s FROM %3$s s',
        'SELECT s.%1$I, string_agg(curate.%2$s, ''''::bytea) FROM %3$s s GROUP BY s.%1$I
         HAVING string_agg(curate.%2$s, ''''::bytea) IS NOT NULL'];
    passes record;
BEGIN
    IF greedy AND budget_name = 'keep_units' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'keep_units needs method => ''one_shot''',
            HINT = 'The greedy method takes a budget in words: keep or keep_words.';
    END IF;

    SELECT string_agg(format('SELECT curate._tally%s FROM %s s', call, s.relation),
                      ' UNION ALL ') AS tally,
           string_agg(format(per_row[1 + s.remote::integer],
                             job.id_column, '_candidates' || call, s.relation),
                      ' UNION ALL ') AS candidates,
           string_agg(format(per_row[1 + s.remote::integer],
                             job.id_column, '_verdict' || call, s.relation),
                      ' UNION ALL ') AS verdict
    INTO passes FROM curate._scans(job) s;

    -- One statement, so the target and every pass share one snapshot.
    SELECT * INTO uce_before, uce_after, threshold FROM curate._drive_filter(
        job, curate._target(curate._option(job, 'target')::regclass, job.arguments ->> 'tokenizer'),
        passes.tally, passes.candidates, passes.verdict, by_line, greedy, rounds,
        budget_name, budget);
END
$$;
COMMENT ON FUNCTION curate._uce_filter(curate._job) IS 'makes the decisions of uce_filter';

