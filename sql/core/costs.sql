-- Budgets in a cost of the user's own, such as tokens

-- Checks the options cost_column and keep_cost, and returns the first.
CREATE FUNCTION curate_internal.cost_column(job curate_internal.job, budget_name text) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cost_column text := job.options ->> 'cost_column';
    editor regclass;
BEGIN
    IF cost_column IS NULL AND budget_name = 'keep_cost' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'keep_cost needs cost_column',
            HINT = 'Name the column that has each row''s cost, such as its tokens.';
    ELSIF cost_column IS NOT NULL AND budget_name NOT IN ('keep', 'keep_cost') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cost_column cannot go with %s', budget_name),
            HINT = 'Give the budget as keep or keep_cost.';
    ELSIF cost_column IS NOT NULL THEN
        PERFORM curate_internal.check_column(job.corpus, cost_column,
                                             '{bigint, integer, smallint, numeric, float8, real}');
        SELECT s.view INTO editor FROM curate_internal.steps((job.plan).base) s
        WHERE (curate_internal.text_edit(s.effects)).kind IS NOT NULL LIMIT 1;
        IF editor IS NOT NULL THEN
            RAISE WARNING USING
                MESSAGE = format('column "%s" is taken as it is, though %s may have cut the text',
                                 cost_column, editor),
                DETAIL = 'Costs cannot be scaled through your own view.';
        END IF;
    END IF;
    RETURN cost_column;
END
$$;

-- Rejects an invalid cost.
CREATE FUNCTION curate_internal.refuse_cost(key text, cost numeric) RETURNS numeric
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = format('cost of id %s is %s', key, coalesce(cost::text, 'NULL')),
        DETAIL = 'A cost must be finite, and above 0 if the text has words.',
        HINT = 'Fill the column, as "pg-curate tokens" does.';
END
$$;

-- What a byte costs in the base's rows that have a cost, if some rows to judge have none. A
-- scheduled refresh should not fail because new rows have not been counted yet.
CREATE FUNCTION curate_internal.estimate_cost(job curate_internal.job) RETURNS numeric
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cost text := format('s.%I', (job.plan).cost_column);
    uncounted bigint := curate_internal.evaluate(format(
        'SELECT count(*) FROM (%s) s WHERE %s IS NULL AND octet_length(%s) > 0',
        curate_internal.metadata(job), cost, job.text), 0::bigint);
    per_byte numeric;
BEGIN
    IF uncounted > 0 AND curate_internal.has_column((job.plan).base, (job.plan).cost_column) THEN
        job.corpus := (job.plan).base;
        job.plan.steps := '{}';
        per_byte := curate_internal.evaluate(format(
            'SELECT sum(cost)::numeric / nullif(sum(bytes), 0) FROM (%s) t', curate_internal.scan_total(
                curate_internal.narrowed(job, NULL, '{}'),
                format('sum(%s) AS cost, sum(octet_length(%s)) AS bytes', cost, job.text),
                cost || ' > 0')), 0.0);
    END IF;
    IF per_byte IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format('estimating "%s" from the size of the text, for %s rows that have none',
                             (job.plan).cost_column, uncounted),
            HINT = 'Fill the column, as "pg-curate tokens" does, and refresh again.';
    END IF;
    RETURN per_byte;
END
$$;
