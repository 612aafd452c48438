-- Budgets in a cost of the user's own, such as tokens

CREATE FUNCTION curate_internal.with_costs(job curate_internal.job, budget_name text)
    RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cost_column text := job.options ->> 'cost_column';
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
        job.reads := job.reads || cost_column;
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.with_costs(curate_internal.job, text) IS
    'checks the options cost_column and keep_cost';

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
COMMENT ON FUNCTION curate_internal.refuse_cost(text, numeric) IS 'reports a cost that cannot be';

