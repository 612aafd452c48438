-- The priced method of uce_filter. Its driver is src/operations/uce_filter/priced_driver.c.

-- How much a text would add to the sample that prices are fitted to.
CREATE FUNCTION curate_internal.price_sample_bytes(text) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_price_sample_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- A document as blocks of word ids.
CREATE FUNCTION curate_internal.price_sample(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_price_sample'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- The units of a document, each with its price for a word.
CREATE FUNCTION curate_internal.price_scores(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_price_scores'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

CREATE FUNCTION curate_internal.price_tally_step(
    bytea, bytea, bytea, text, bytea, boolean, bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_price_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- The counts of the words that a price list removes, and of those that it keeps.
CREATE AGGREGATE curate_internal.price_tally(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint) (
    SFUNC = curate_internal.price_tally_step, STYPE = bytea, SSPACE = 524288,
    COMBINEFUNC = curate_internal.tally_combine, PARALLEL = SAFE);

-- Returns a price list without cuts, fitted to a sample that holds a share of the rows.
CREATE FUNCTION curate_internal.fit_prices(
    job curate_internal.job, target curate.unigram, share float8, sample_sql text)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_fit_prices'
    LANGUAGE c STRICT;

-- Makes the decisions, and returns the list with a cut for each group.
CREATE FUNCTION curate_internal.apply_prices(
    job curate_internal.job, INOUT list bytea, score_sql text, destination text,
    OUT decisions regclass, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_apply_prices'
    LANGUAGE c STRICT;

CREATE FUNCTION curate_internal.measure_prices(
    list bytea, target curate.unigram, tally_sql text, OUT uce_before float8, OUT uce_after float8)
    AS 'MODULE_PATHNAME', 'curate_measure_prices'
    LANGUAGE c STRICT;

-- The words of a price list.
CREATE FUNCTION curate_internal.listed_prices(list bytea, OUT word text, OUT price float8)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'curate_listed_prices'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 20000;

-- SQL that holds for a share of the rows, chosen by their keys.
CREATE FUNCTION curate_internal.draw_below(stream text, key text, share float8) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN share >= 1 THEN 'true'
                ELSE pg_catalog.format('curate_internal.shard_draw(%L, 0, %s) < %L',
                                       stream, key, share::numeric) END;

-- The share of the rows that is about so many.
CREATE FUNCTION curate_internal.share_of_rows(job curate_internal.job, wanted integer) RETURNS float8
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT wanted / greatest(wanted, curate_internal.evaluate(
        format('SELECT count(*)::float8 FROM (%s) s', curate_internal.metadata(job)), 0::float8))
$$;

-- Roughly how large a sample of all the rows would be. In a chain, even the size of a text is known
-- only by reading it, so a few rows stand for all.
CREATE FUNCTION curate_internal.estimate_sample_bytes(job curate_internal.job) RETURNS float8
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    share float8 := curate_internal.share_of_rows(job, 2000);
    bytes float8 := curate_internal.evaluate(format(
        'SELECT sum(sum)::float8 FROM (%s) s', curate_internal.scan_total(
            job, format('sum(curate_internal.price_sample_bytes(%s))', job.text),
            curate_internal.draw_below('size', job.key, share))), 0::float8);
BEGIN
    RETURN greatest(bytes / share, 1);
END
$$;

-- SQL for the arguments of a pass.
CREATE FUNCTION curate_internal.price_arguments(job curate_internal.job, list text DEFAULT '$1')
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('(%s, %s, %s, %s, %s, %s::bigint)', job.key, job.grp, job.text, list,
                  coalesce('s.' || quote_ident(job.options ->> 'whole_column'), 'false'),
                  coalesce('s.' || quote_ident(job.options ->> 'cost_column'), 'NULL'))
$$;

CREATE FUNCTION curate_internal.fit_by_prices(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    target curate.unigram := curate_internal.uce_filter_target(job);
    bytes float8 := curate_internal.estimate_sample_bytes(job);
    -- The same text makes far fewer documents than passages, so their fit needs more of it.
    fitted float8 := least(1, CASE job.options ->> 'unit' WHEN 'document' THEN 32e6
                              ELSE least(greatest(bytes / 64, 12e6), 32e6) END / bytes);
BEGIN
    outcome.state := curate_internal.fit_prices(job, target, fitted, curate_internal.scan_bytes(
        job, 'curate_internal.price_sample' || curate_internal.price_arguments(job),
        curate_internal.draw_below('fit', job.key, fitted)));
    outcome.summary := jsonb_build_object(
        'fitted_share', fitted, 'measured_share', least(1, greatest(bytes / 64, 12e6) / bytes));
    RETURN outcome;
END
$$;

-- After a fit, a sample of the rows gives the UCE before and after.
CREATE FUNCTION curate_internal.judge_by_prices(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    call text := curate_internal.price_arguments(job);
    measured float8 := (outcome.summary ->> 'measured_share')::float8;
    result record := curate_internal.apply_prices(
        job, outcome.state,
        curate_internal.scan_bytes(job, 'curate_internal.price_scores' || call, 'true'), destination);
BEGIN
    outcome.state := result.list;
    outcome.decisions := result.decisions;
    outcome.summary := '{"fitted_share": 0, "measured_share": 0}' || outcome.summary
                       || jsonb_build_object('threshold', result.threshold);
    IF measured > 0 THEN
        outcome.summary := outcome.summary || to_jsonb(curate_internal.measure_prices(
            result.list, curate_internal.uce_filter_target(job),
            curate_internal.scan_total(
                job, 'curate_internal.price_tally'
                     || curate_internal.price_arguments(job, curate_internal.total_parameter(job)),
                curate_internal.draw_below('measure', job.key, measured))));
    END IF;
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.prices(output regclass) RETURNS TABLE (word text, price float8)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp ROWS 20000
AS $$
DECLARE
    list bytea := curate_internal.state(output);
BEGIN
    IF NOT EXISTS (SELECT FROM curate.chain(prices.output) c
                   WHERE prices.output IN (c.output, c.decisions) AND c.operation = 'uce_filter'
                     AND c.arguments ->> 'method' = 'priced')
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('output %s has no prices', output),
            HINT = 'Name an output of uce_filter with method => ''priced'' or unit => ''passage''.';
    END IF;
    RETURN QUERY SELECT * FROM curate_internal.listed_prices(list);
END
$$;
COMMENT ON FUNCTION curate.prices(regclass) IS
    'what a priced filter pays for each word of its target, the threshold being 1';
