-- The priced method of uce_filter. Its driver is src/operations/uce_filter/priced_driver.c.

CREATE FUNCTION curate_internal.price_sample_bytes(text) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_price_sample_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.price_sample_bytes(text) IS
    'how much a text would add to the sample that prices are fitted to';

CREATE FUNCTION curate_internal.price_sample(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_price_sample'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.price_sample(bytea, bytea, text, bytea, boolean, bigint) IS
    'a document as blocks of word ids';

CREATE FUNCTION curate_internal.price_quote(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_price_quote'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.price_quote(bytea, bytea, text, bytea, boolean, bigint) IS
    'the units of a document, each with its price for a word';

CREATE FUNCTION curate_internal.price_tally_step(
    internal, bytea, bytea, text, bytea, boolean, bigint)
    RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_price_tally_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.price_tally_step(
    internal, bytea, bytea, text, bytea, boolean, bigint) IS
    'aggregate transition function';

CREATE AGGREGATE curate_internal.price_tally(
    key bytea, grp bytea, text text, list bytea, whole boolean, cost bigint) (
    SFUNC = curate_internal.price_tally_step, STYPE = internal, SSPACE = 524288,
    FINALFUNC = curate_internal.tally_serialize, COMBINEFUNC = curate_internal.tally_combine,
    SERIALFUNC = curate_internal.tally_serialize, DESERIALFUNC = curate_internal.tally_deserialize,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE curate_internal.price_tally(bytea, bytea, text, bytea, boolean, bigint) IS
    'the counts of the words that a price list removes, and of those that it keeps';

CREATE FUNCTION curate_internal.filter_by_prices(
    job curate_internal.job, target curate.unigram, stored_list bytea, sample_rate float8,
    sample_sql text, quote_sql text, tally_sql text,
    OUT list bytea, OUT uce_before float8, OUT uce_after float8, OUT threshold float8)
    AS 'MODULE_PATHNAME', 'curate_filter_by_prices'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.filter_by_prices(
    curate_internal.job, curate.unigram, bytea, float8, text, text, text) IS
    'runs the passes of the priced method';

CREATE FUNCTION curate_internal.listed_prices(list bytea, OUT word text, OUT price float8)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'curate_listed_prices'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 20000;
COMMENT ON FUNCTION curate_internal.listed_prices(bytea) IS 'the words of a price list';

CREATE FUNCTION curate_internal.draw_below(stream text, key text, share float8) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN share >= 1 THEN 'true'
                ELSE pg_catalog.format('curate_internal.shard_draw(%L, 0, %s) < %L',
                                       stream, key, share::numeric) END;
COMMENT ON FUNCTION curate_internal.draw_below(text, text, float8) IS
    'SQL that holds for a share of the rows, chosen by their keys';

-- In a chain, even the size of a text is known only by reading it, so a few rows stand for all.
CREATE FUNCTION curate_internal.estimate_sample_bytes(job curate_internal.job) RETURNS float8
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    share float8;
    bytes float8;
BEGIN
    EXECUTE format('SELECT 2000 / greatest(count, 2000)::float8 FROM %s', curate_internal.work_table(
        job, 'count', format('SELECT count(*) FROM (%s) s', curate_internal.metadata(job))))
    INTO share;
    EXECUTE format('SELECT sum(sum) FROM %s', curate_internal.work_table(
        job, 'sizes', curate_internal.scan_total(
            job, format('sum(curate_internal.price_sample_bytes(%s))', job.text),
            curate_internal.draw_below('size', job.key, share))))
    INTO bytes;
    RETURN greatest(bytes / share, 1);
END
$$;
COMMENT ON FUNCTION curate_internal.estimate_sample_bytes(curate_internal.job) IS
    'roughly how large a sample of all the rows would be';

-- postgres_fdw sends nothing whose collation comes from no column. So this returns json, which has
-- none, and its language keeps it from being inlined.
CREATE FUNCTION curate_internal.base64(bytes bytea) RETURNS json
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN to_json(encode(bytes, 'base64'));
END
$$;
COMMENT ON FUNCTION curate_internal.base64(bytea) IS 'bytes as a JSON string';

-- A bytea would come from a shard in hex, which is half as large again as base64.
CREATE FUNCTION curate_internal.scan_bytes(job curate_internal.job, bytes text, condition text)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN job.remote
                THEN format('SELECT id, decode(bytes #>> ''{}'', ''base64'') FROM (%s) s',
                            curate_internal.scan(
                                job, ARRAY['bytes', format('curate_internal.base64(%s)', bytes)],
                                condition))
                ELSE curate_internal.scan(job, ARRAY['bytes', bytes], condition) END
$$;
COMMENT ON FUNCTION curate_internal.scan_bytes(curate_internal.job, text, text) IS
    'SQL for the key and one bytea of each row';

CREATE FUNCTION curate_internal.judge_by_prices(job curate_internal.job, target curate.unigram)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    call text := format(
        '(%s, %s, %s, $1, %s, %s::bigint)', job.key, job.grp, job.text,
        coalesce('s.' || quote_ident(job.options ->> 'whole_column'), 'false'),
        coalesce('s.' || quote_ident(job.options ->> 'cost_column'), 'NULL'));
    -- An output of a corpus without words has no prices, so its first new rows get a fit.
    stored bytea := CASE WHEN job.only_new THEN job.state END;
    bytes float8;
    fitted float8 := 0;
    measured float8 := 0;
    result record;
BEGIN
    IF stored IS NULL THEN
        bytes := curate_internal.estimate_sample_bytes(job);
        -- The same text makes far fewer documents than passages, so their fit needs more of it.
        fitted := least(1, CASE job.options ->> 'unit' WHEN 'document' THEN 32e6
                           ELSE least(greatest(bytes / 64, 12e6), 32e6) END / bytes);
        measured := least(1, greatest(bytes / 64, 12e6) / bytes);
    END IF;
    SELECT * INTO result FROM curate_internal.filter_by_prices(
        job, target, coalesce(stored, ''), fitted,
        curate_internal.scan_bytes(job, 'curate_internal.price_sample' || call,
                                   curate_internal.draw_below('fit', job.key, fitted)),
        curate_internal.scan_bytes(job, 'curate_internal.price_quote' || call, 'true'),
        curate_internal.scan_total(job, 'curate_internal.price_tally' || call,
                                   curate_internal.draw_below('measure', job.key, measured)));
    job.state := result.list;
    job.summary := jsonb_build_object(
        'uce_before', result.uce_before, 'uce_after', result.uce_after,
        'threshold', result.threshold, 'fitted_share', fitted, 'measured_share', measured);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.judge_by_prices(curate_internal.job, curate.unigram) IS
    'makes the decisions of the priced method';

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
