-- Budgets in a cost of the user's own, such as tokens

CREATE FUNCTION curate_internal.with_costs(job curate_internal.job, budget_name text)
    RETURNS curate_internal.job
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
        job.reads := job.reads || cost_column;
        job.cost_column := cost_column;
        SELECT c.output INTO editor
        FROM curate.chain((curate_internal.find_base(job)).base) c
        WHERE curate_internal.has_column(c.decisions, 'removed_lines') LIMIT 1;
        IF editor IS NOT NULL THEN
            RAISE WARNING USING
                MESSAGE = format('column "%s" is taken as it is, though %s may have cut the text',
                                 cost_column, editor),
                DETAIL = 'A cost shrinks with its text only along a chain that has no other view in it.';
        END IF;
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

CREATE FUNCTION curate_internal.cost_sql(job curate_internal.job, type regtype, text text)
    RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN pg_catalog.format(
        '%1$s(b.%2$I::numeric * octet_length(%3$s)
              / int4larger(octet_length(b.%4$I), 1))::%5$s',
        CASE WHEN type = ANY ('{bigint, integer, smallint}'::regtype[]) THEN 'ceil' END,
        (job).cost_column, text, (job).text_column, type);
COMMENT ON FUNCTION curate_internal.cost_sql(curate_internal.job, regtype, text) IS
    'SQL for the share of the cost of a row b that falls on what is left of its text';

