-- The operation keep_best. budgets.sql has what it shares with sample.
--
-- A row's place is its negated score, and then a hash of its key and the key. A row without a score
-- has NaN, which sorts last. Each group takes its rows in that order until the next would not fit, and
-- passes over only those that are larger than its whole budget.
--
-- The state has [group, budget, copies, place] for the first row of each stretch with equal copies.

CREATE FUNCTION curate_internal.keep_best_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_column text := curate_internal.option(job, 'by_column');
    description curate_internal.description :=
        curate_internal.describe_budget(job, 1, curate_internal.positive(job, 'max_copies', 1000) > 1);
BEGIN
    PERFORM curate_internal.check_column(job.corpus, by_column,
                                         '{float8, real, numeric, bigint, integer, smallint}');
    description.reads := ARRAY[by_column];
    RETURN description;
END
$$;

-- SQL for costed rows with their places.
CREATE FUNCTION curate_internal.placed_sql(job curate_internal.job, rows regclass) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($query$
        SELECT *, coalesce(-score, 'NaN') AS rank,
               curate_internal.bytes(curate_internal.hash_on(%L, curate_internal.bytes(id)))
               || curate_internal.bytes(id) AS tie
        FROM %s
        $query$, curate_internal.hash_on(curate_internal.unused_seed(job, 0), 'keep_best'), rows)
$$;

-- Scans the rows, and adds to the state the groups that it lacks.
CREATE FUNCTION curate_internal.keep_best_fit(job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    by_column text := job.options ->> 'by_column';
    known jsonb := coalesce(convert_from(outcome.state, 'UTF8')::jsonb -> 'stretches', '[]');
    budgets regclass;
    starts regclass;
    unscored bigint;
BEGIN
    outcome.features := curate_internal.costed_rows(
        job, $sql$nullif(value::float8, 'NaN')$sql$, ARRAY['value', format('s.%I', by_column)]);
    unscored := curate_internal.evaluate(
        format('SELECT count(*) FROM %s WHERE score IS NULL', outcome.features), 0::bigint);
    IF unscored > 0 THEN
        RAISE NOTICE 'column "%" is NULL or NaN in % rows, which come last', by_column, unscored;
    END IF;

    budgets := curate_internal.work_table(format($query$
        SELECT * FROM (%s) b WHERE NOT EXISTS (
            SELECT FROM json_array_elements(convert_from($1, 'UTF8')::json -> 'stretches') s
            WHERE decode(s ->> 0, 'hex') = b.grp)
        $query$, curate_internal.budgets_sql(job, outcome.features)), outcome.state);
    starts := curate_internal.work_table(format($query$
        SELECT grp, budget, copies, rank, tie, taken, lowest
        FROM (SELECT *, lag(copies) OVER (PARTITION BY grp ORDER BY rank, tie) AS above
              FROM (SELECT *, CASE WHEN reach > budget THEN 0 ELSE %1$s - least(
                                  %1$s - 1, before * %1$s / greatest(kept - 1, 1)) END AS copies
                    FROM (SELECT *, count(*) FILTER (WHERE reach <= budget) OVER g AS kept,
                                 max(reach) FILTER (WHERE reach <= budget) OVER g AS taken,
                                 min(score) FILTER (WHERE reach <= budget) OVER g AS lowest
                          FROM (SELECT grp, b.budget, r.score, r.rank, r.tie,
                                       sum(r.cost) OVER w AS reach, row_number() OVER w - 1 AS before
                                FROM (%2$s) r JOIN %3$s b USING (grp) WHERE r.cost <= b.budget
                                WINDOW w AS (PARTITION BY grp ORDER BY r.rank, r.tie
                                             ROWS UNBOUNDED PRECEDING)) r
                          WINDOW g AS (PARTITION BY grp)) r) r) r
        WHERE copies IS DISTINCT FROM above
        $query$, (job.options ->> 'max_copies')::integer,
        curate_internal.placed_sql(job, outcome.features), budgets));

    PERFORM curate_internal.report_shortfalls(job, format(
        'SELECT name, budget, cost, coalesce(taken, 0)
         FROM %s LEFT JOIN (SELECT DISTINCT grp, taken FROM %s) s USING (grp)', budgets, starts));
    IF outcome.state IS NULL AND job.options ->> 'group_by' IS NULL THEN
        outcome.summary := jsonb_build_object('threshold', curate_internal.evaluate(format(
            $sql$SELECT min(lowest) FROM %s WHERE abs(lowest) < 'Infinity'$sql$, starts), 0::float8));
    END IF;
    outcome.state := convert_to(jsonb_build_object('version', 1, 'stretches', known || curate_internal.evaluate(
        format($query$
            SELECT coalesce(jsonb_agg(jsonb_build_array(encode(grp, 'hex'), budget, copies, rank::text,
                                                        encode(tie, 'hex')) ORDER BY grp, rank, tie), '[]')
            FROM %s
            $query$, starts), NULL::jsonb))::text, 'UTF8');
    RETURN outcome;
END
$$;

-- A new row gets the copies of the stretch that it falls in, and the first has no start.
CREATE FUNCTION curate_internal.keep_best_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF outcome.features IS NULL THEN
        outcome := curate_internal.keep_best_fit(job, outcome);
    END IF;
    outcome.decisions := curate_internal.create_table_as(destination, curate_internal.budget_decisions_sql(
        job, outcome, format($query$
            SELECT r.*, s.budget, CASE WHEN r.cost <= s.budget THEN s.copies ELSE 0 END AS copies
            FROM (%s %s) r LEFT JOIN (
                SELECT *, row_number() OVER w = 1 AS is_first,
                       lead(rank) OVER w AS next_rank, lead(tie) OVER w AS next_tie
                FROM (SELECT decode(s ->> 0, 'hex') AS grp, (s ->> 1)::numeric AS budget,
                             (s ->> 2)::integer AS copies, (s ->> 3)::float8 AS rank,
                             decode(s ->> 4, 'hex') AS tie
                      FROM json_array_elements(convert_from($1, 'UTF8')::json -> 'stretches') s) s
                WINDOW w AS (PARTITION BY grp ORDER BY rank, tie)) s
            ON s.grp = r.grp AND (s.is_first OR (r.rank, r.tie) >= (s.rank, s.tie))
               AND (s.next_tie IS NULL OR (r.rank, r.tie) < (s.next_rank, s.next_tie))
            $query$, curate_internal.placed_sql(job, outcome.features), curate_internal.fence(job)),
        $sql$CASE WHEN cost <= budget THEN 'ranked_low' ELSE 'too_long' END$sql$), outcome.state);
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.keep_best(
    corpus regclass,
    output text,
    by_column text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    keep_cost numeric DEFAULT NULL,
    cost_column text DEFAULT NULL,
    group_by text DEFAULT NULL,
    max_copies integer DEFAULT 1,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'keep_best', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'by_column', by_column, 'keep', keep, 'keep_words', keep_words, 'keep_cost', keep_cost,
            'cost_column', cost_column, 'group_by', group_by, 'max_copies', max_copies));
COMMENT ON FUNCTION curate.keep_best(
    regclass, text, text, numeric, numeric, numeric, text, text, integer, text, text, boolean, text) IS
    'keeps the documents with the highest values of a column, up to a budget';
