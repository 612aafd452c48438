-- The budgets of sample and keep_best

-- The rows of a relation of weights, checked.
CREATE FUNCTION curate_internal.weights(weights regclass) RETURNS TABLE (name text, weight numeric)
    LANGUAGE plpgsql STABLE PARALLEL RESTRICTED ROWS 20 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    copies bigint;
    total numeric := 0;
BEGIN
    PERFORM curate_internal.check_column(weights, 'name', NULL);
    PERFORM curate_internal.check_column(weights, 'weight',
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

-- Checks a budget, of which a share may be so high. Describes what follows from it.
CREATE FUNCTION curate_internal.describe_budget(job curate_internal.job, most numeric, repeats boolean)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate_internal.one_of(job, '{keep, keep_words, keep_cost}');
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(job, budget_name, CASE budget_name WHEN 'keep' THEN most ELSE 1e18 END);
    description.cost_column := curate_internal.cost_column(job, budget_name);
    description.effects := ARRAY[curate_internal.new_effect('drops_rows'), curate_internal.new_effect(
        'sums', '{words_in, words_out}'::text[]
                || CASE WHEN description.cost_column IS NOT NULL THEN '{cost_in, cost_out}'::text[] END)];
    IF repeats THEN
        description.effects := description.effects || curate_internal.new_effect('repeats_rows', '{copies}');
    END IF;
    IF budget_name <> 'keep' THEN
        description.full_because := 'its budget is a fixed amount';
    END IF;
    RETURN description;
END
$$;

-- Each row's cost, group and score. The score is SQL over the key and some more features.
CREATE FUNCTION curate_internal.costed_rows(job curate_internal.job, score text, features text[])
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text := 'NULL::text';
    cost text := 'coalesce(words, 0)';
BEGIN
    features := features || ARRAY[
        'text_hash', format('curate.text_hash(%s)', job.text),
        'words', format('curate.count_words(%s, %L)', job.text,
                        coalesce(job.options ->> 'tokenizer', 'standard'))];
    IF job.options ->> 'group_by' IS NOT NULL THEN
        features := features || ARRAY['name', format('s.%I', job.options ->> 'group_by')];
        name := 'name';
    END IF;
    IF job.options ->> 'cost_column' IS NOT NULL THEN
        features := features || ARRAY['cost', format('s.%I', job.options ->> 'cost_column')];
        cost := $cost$CASE WHEN cost > 0 AND cost::numeric < 'Infinity' THEN cost::numeric
                           WHEN coalesce(words, 0) = 0 AND coalesce(cost, 0) = 0 THEN 0
                           ELSE curate_internal.refuse_cost(id::text, cost::numeric) END$cost$;
    END IF;
    RETURN curate_internal.work_table(format($query$
        SELECT id, text_hash, coalesce(words, 0) AS words, %s AS cost, %s AS score,
               coalesce(decode('01', 'hex') || curate_internal.bytes(%3$s), '') AS grp,
               %3$s::text COLLATE "default" AS name
        FROM (%4$s) s
        $query$, cost, score, name, curate_internal.scan(job, features)));
END
$$;

-- SQL for the cost of each group of some costed rows, and for what it may keep.
CREATE FUNCTION curate_internal.budgets_sql(job curate_internal.job, rows regclass) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    groups text := format(
        'WITH groups AS (SELECT grp, min(name) AS name, sum(cost) AS cost FROM %s GROUP BY grp) ', rows);
    -- The cost to keep out of a total.
    budget text := coalesce(
        'floor(' || (job.options ->> 'keep')::numeric || ' * %s)',
        floor(coalesce(job.options ->> 'keep_words', job.options ->> 'keep_cost')::numeric)::text);
BEGIN
    IF job.options ->> 'weights' IS NULL THEN
        RETURN groups || format(
            'SELECT grp, name, cost, %s AS budget FROM groups', format(budget, 'cost'));
    END IF;
    RETURN groups || format(
        'SELECT g.grp, w.name, coalesce(g.cost, 0) AS cost, div(%s * w.weight, w.total) AS budget
         FROM (SELECT *, sum(weight) OVER () AS total FROM curate_internal.weights(%L::regclass)) w
         LEFT JOIN groups g ON quote_nullable(g.name) = quote_nullable(w.name)',
        format(budget, '(SELECT sum(cost) FROM groups)'), job.options ->> 'weights');
END
$$;

-- Names the groups that get less than their budget: all that have too little, and those that miss it
-- by over 1% because of long rows. The query gives each group's name, budget, and the cost that it
-- could give and that it does.
CREATE FUNCTION curate_internal.report_shortfalls(job curate_internal.job, query text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_small boolean;
    more bigint;
    groups text[];
BEGIN
    FOR is_small, more, groups IN EXECUTE format($query$
        SELECT available < budget AS is_small, count(*) - 10 AS more,
               (array_agg(format('%%s %%s %%s of %%s', %s, CASE WHEN available < budget THEN 'has' ELSE 'gets' END,
                                 taken, budget) ORDER BY name))[:10] AS groups
        FROM (%s) g (name, budget, available, taken)
        WHERE available < budget OR taken < 0.99 * budget GROUP BY 1 ORDER BY 1 DESC
        $query$, CASE WHEN job.options ->> 'group_by' IS NULL THEN $sql$'the corpus'$sql$
                      ELSE 'quote_nullable(name)' END, query)
    LOOP
        RAISE NOTICE USING
            MESSAGE = format('%s for the budget: %s%s',
                             CASE WHEN is_small THEN 'too few words' ELSE 'rows too long' END,
                             array_to_string(groups, '; '),
                             CASE WHEN more > 0 THEN format('; and %s more', more) END),
            DETAIL = CASE WHEN is_small
                THEN 'All of their rows are kept, and the rest of their budget is not used.'
                ELSE 'A row is kept whole or not at all, and the next does not fit.' END;
    END LOOP;
END
$$;

-- SQL for the decisions, from a query for costed rows with their copies.
CREATE FUNCTION curate_internal.budget_decisions_sql(
    job curate_internal.job, outcome curate_internal.outcome, query text, reason text)
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($query$
        SELECT id, copies > 0 AS kept, score, CASE WHEN copies > 0 THEN 'kept' ELSE %s END AS reason,
               text_hash, words AS words_in, copies * words AS words_out %s %s
        FROM (%s) r
        $query$, reason,
        CASE WHEN job.options ->> 'cost_column' IS NOT NULL
             THEN ', cost AS cost_in, copies * cost AS cost_out' END,
        CASE WHEN (curate_internal.find_effect(outcome.effects, 'repeats_rows')).kind IS NOT NULL
             THEN ', copies' END, query)
$$;
