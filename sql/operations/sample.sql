-- The operation sample

CREATE FUNCTION curate._draw(operation text, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._draw(text, bigint, bytea) IS
    'a row''s random number, from 0 to below 1';

CREATE FUNCTION curate._weights(weights regclass) RETURNS TABLE (name text, weight numeric)
    LANGUAGE plpgsql STABLE PARALLEL RESTRICTED ROWS 20 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    copies bigint;
    total numeric := 0;
BEGIN
    PERFORM curate._check_column(weights, 'name', NULL);
    PERFORM curate._check_column(weights, 'weight',
                                 '{float8, real, numeric, bigint, integer, smallint}');
    FOR name, weight, copies IN EXECUTE format(
        'SELECT w.name::text COLLATE "C", min(w.weight::numeric), count(*)
         FROM %s w GROUP BY 1', weights)
    LOOP
        IF copies > 1 THEN
            RAISE unique_violation USING
                MESSAGE = format('%s lists %L more than once', weights, name);
        ELSIF (weight >= 0 AND weight < 'Infinity') IS NOT TRUE THEN
            RAISE invalid_parameter_value USING MESSAGE = format(
                'weight of %L must be finite and not negative, not %s',
                name, coalesce(weight::text, 'NULL'));
        END IF;
        total := total + weight;
        RETURN NEXT;
    END LOOP;
    IF total = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no weight above zero', weights);
    END IF;
END
$$;
COMMENT ON FUNCTION curate._weights(regclass) IS 'the rows of a relation of weights, checked';

CREATE FUNCTION curate._report_shortfalls(shortfalls text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF shortfalls IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format(
                'too few words for the budget: %s%s', array_to_string(shortfalls[:10], '; '),
                '; and ' || nullif(greatest(cardinality(shortfalls) - 10, 0), 0) || ' more'),
            DETAIL = 'All of their rows are kept, and the rest of their budget is not used.';
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION curate._report_shortfalls(text[]) IS 'says which groups have too few words';

CREATE FUNCTION curate._sample(job curate._job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_share boolean := curate._one_of(job, '{keep, keep_words}') = 'keep';
    group_by text := job.arguments ->> 'group_by';
    weights regclass := (job.arguments ->> 'weights')::regclass;
    -- The words to keep out of a number of words.
    budget text := CASE WHEN by_share
                        THEN format('floor(%s * %%s)', curate._positive(job, 'keep', 1))
                        ELSE floor(curate._positive(job, 'keep_words', 1e18))::text END;
    budgets text := format('SELECT grp, name, words, %s AS budget FROM groups',
                           format(budget, 'words'));
BEGIN
    IF weights IS NOT NULL AND group_by IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'weights need group_by',
            HINT = 'Name the column whose values the weights are for.';
    ELSIF weights IS NOT NULL THEN
        budgets := format(
            'SELECT g.grp, w.name, coalesce(g.words, 0) AS words,
                    div(%s * w.weight, w.total) AS budget
             FROM (SELECT *, sum(weight) OVER () AS total FROM curate._weights(%L::regclass)) w
             LEFT JOIN groups g ON quote_nullable(g.name) = quote_nullable(w.name)',
            format(budget, '(SELECT sum(words) FROM groups)'), weights);
    END IF;

    -- Each group takes its rows in the order of their draws, until the next would not fit.
    PERFORM curate._create_decisions(job, format($query$
        WITH rows AS MATERIALIZED (
            SELECT s.%1$I AS id, curate.text_hash(s.%2$I::text),
                   coalesce(curate.count_words(s.%2$I::text, %4$L::text), 0) AS words,
                   curate._draw('sample'::text, %5$L::bigint, curate._bytes(s.%1$I)) AS score,
                   coalesce(decode('01', 'hex') || %6$s, '') AS grp,
                   %7$s::text COLLATE "default" AS name
            FROM %3$s s),
        groups AS (SELECT grp, min(name) AS name, sum(words) AS words FROM rows GROUP BY grp),
        budgets AS MATERIALIZED (%8$s)
        SELECT id, kept, score, CASE WHEN kept THEN 'kept' ELSE 'not_drawn' END AS reason,
               text_hash,
               words AS words_in, CASE WHEN kept THEN words ELSE 0 END AS words_out
        FROM (SELECT r.*, coalesce(b.budget > 0 AND b.budget >= sum(r.words) OVER (
                         PARTITION BY r.grp ORDER BY r.score, curate._bytes(r.id)
                         ROWS UNBOUNDED PRECEDING),
                         false) AS kept
              FROM rows r LEFT JOIN budgets b USING (grp)) r
        WHERE (SELECT curate._report_shortfalls(array_agg(
                   format('%%s has %%s of %%s', %9$s, words, budget) ORDER BY name))
               FROM budgets WHERE words < budget)
        $query$, job.id_column, job.text_column, job.corpus,
        curate.tokenizer(curate.to_unigram('', curate._option(job, 'tokenizer'))),
        curate._option(job, 'seed'), curate._group_sql(job),
        coalesce('s.' || quote_ident(group_by), 'NULL'),
        budgets, CASE WHEN group_by IS NULL THEN '''the corpus''' ELSE 'quote_nullable(name)' END));
END
$$;
COMMENT ON FUNCTION curate._sample(curate._job) IS 'makes the decisions of sample';

