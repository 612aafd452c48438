-- The operation sample. budgets.sql has what it shares with keep_best.
--
-- A group is repeated as often as it fits in its budget. It then takes its rows once more, in the
-- order of their draws, until the next would not fit. That row is the group's cut. While over 1% of
-- the budget is left, it goes on with the rows that are small enough for what is left, to a further cut.
--
-- The state has [group, repeats, draw, key, further cuts] for each group, and a further cut is
-- [draw, key, largest cost, keys]. One that adds only a few rows has their keys, and admits no others,
-- since it would favour short new rows. Version 1 has no further cuts. The state also has the seed of
-- the draws, which in version 1 is always the one that was given.

CREATE FUNCTION curate_internal.sample_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rest boolean := curate_internal.option(job, 'rest')::boolean;
    max_copies numeric := curate_internal.positive(job, 'max_copies', 1000);
    weights regclass := (job.options ->> 'weights')::regclass;
    description curate_internal.description :=
        curate_internal.describe_budget(job, max_copies, max_copies > 1 AND NOT rest);
BEGIN
    PERFORM curate_internal.option(job, 'seed'),
            curate.to_unigram('', curate_internal.option(job, 'tokenizer'));
    IF weights IS NOT NULL AND job.options ->> 'group_by' IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'weights need group_by',
            HINT = 'Name the column whose values the weights are for.';
    END IF;
    IF weights IS NOT NULL THEN
        PERFORM curate_internal.weights(weights);
        description.inputs := ARRAY[curate_internal.new_input(weights, '{name, weight}')];
    END IF;
    description.is_complement := rest;
    description.partner := job.options || jsonb_build_object('rest', NOT rest);
    RETURN description;
END
$$;

CREATE FUNCTION curate_internal.sample_rows(job curate_internal.job, seed bigint) RETURNS regclass
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.costed_rows(job, format(
        $sql$curate_internal.draw('sample', %L, curate_internal.bytes(id))$sql$, seed), '{}')
$$;

-- Did these very draws choose the rows, as in a table that a sample was copied to? They are then
-- uneven: over 16 equal ranges, chance takes chi-squared above 90 less than once in a million times.
CREATE FUNCTION curate_internal.were_drawn_before(rows regclass) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.evaluate(format(
        'SELECT coalesce(16 * sum(n * n) > sum(n) * (sum(n) + 90), false)
         FROM (SELECT count(score)::numeric AS n FROM %s GROUP BY floor(score * 16)) r', rows), true)
$$;

-- SQL for the next cut of some groups, which have a last cut, some room, and a largest cost. A group
-- whose rows all fit is cut after every draw.
CREATE FUNCTION curate_internal.next_cuts_sql(rows regclass, groups text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($query$
        WITH groups AS MATERIALIZED (%s)
        SELECT grp, budget, largest, coalesce(c.score, 1) AS score, coalesce(c.key, '') AS key,
               g.room - coalesce(c.taken, 0) AS room, coalesce(c.count, 0) AS count,
               g.score AS last_score
        FROM groups g LEFT JOIN (
            SELECT grp, CASE WHEN reach > room THEN score END AS score,
                   CASE WHEN reach > room THEN curate_internal.bytes(id) END AS key,
                   CASE WHEN reach > room THEN reach - cost ELSE reach END AS taken, count
            FROM (SELECT grp, r.id, r.score, r.cost, g.room, sum(r.cost) OVER w AS reach,
                         lead(false, 1, true) OVER w AS is_last, row_number() OVER w AS count
                  FROM %s r JOIN groups g USING (grp)
                  WHERE g.largest IS NULL
                     OR (r.cost <= g.largest AND (r.score, curate_internal.bytes(r.id)) > (g.score, g.key))
                  WINDOW w AS (PARTITION BY grp ORDER BY r.score, curate_internal.bytes(r.id)
                               ROWS UNBOUNDED PRECEDING)) r
            WHERE CASE WHEN reach > room THEN reach - cost <= room ELSE is_last END) c USING (grp)
        $query$, groups, rows)
$$;

CREATE FUNCTION curate_internal.sample_fit(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_copies integer := (job.options ->> 'max_copies')::integer;
    seed bigint := curate_internal.unused_seed(job, (job.options ->> 'seed')::bigint);
    budgets regclass;
    cuts regclass;
    all_cuts text;
    unfilled text;
BEGIN
    outcome.features := curate_internal.sample_rows(job, seed);
    -- Repeated keys, which are refused later, are uneven with every seed.
    FOR attempt IN 1 .. 10 LOOP
        EXIT WHEN NOT curate_internal.were_drawn_before(outcome.features);
        seed := curate_internal.hash_on(seed, 'again');
        outcome.features := curate_internal.sample_rows(job, seed);
    END LOOP;
    budgets := curate_internal.work_table(format(
        'SELECT *, CASE WHEN budget <= 0 THEN 0 WHEN cost = 0 THEN 1
                        ELSE least(div(budget, cost), %s) END::integer AS whole FROM (%s) b',
        max_copies, curate_internal.budgets_sql(job, outcome.features)));
    unfilled := format(
        $sql$SELECT grp, budget, budget - whole * cost AS room, 0::float8 AS score, ''::bytea AS key,
                    NULL::numeric AS largest
             FROM %s WHERE budget > 0 AND cost > 0 AND whole < %s$sql$, budgets, max_copies);

    -- On average each round halves what is left, so the limit is only for costs chosen to defeat it.
    FOR round IN 1 .. 50 LOOP
        cuts := curate_internal.work_table(curate_internal.next_cuts_sql(outcome.features, unfilled));
        all_cuts := concat(all_cuts || ' UNION ALL ', 'TABLE ', cuts);
        unfilled := format('SELECT grp, budget, room, score, key, room AS largest FROM %s
                            WHERE score < 1 AND room > 0.01 * budget', cuts);
        EXIT WHEN NOT curate_internal.evaluate(format('SELECT EXISTS (%s)', unfilled), true);
    END LOOP;

    PERFORM curate_internal.report_shortfalls(job, format(
        'SELECT name, budget, cost * %1$s, coalesce(budget - room, least(cost * %1$s, budget))
         FROM %2$s LEFT JOIN (SELECT grp, min(room) AS room FROM (%3$s) c GROUP BY 1) c USING (grp)',
        max_copies, budgets, all_cuts));
    outcome.state := curate_internal.evaluate(format($query$
        WITH cuts AS (%s)
        SELECT convert_to(json_build_object('version', 2, 'seed', %s, 'cuts', coalesce(json_agg(
                   json_build_array(encode(grp, 'hex'), b.whole, coalesce(c.score, 0),
                                    encode(coalesce(c.key, ''), 'hex'), f.further) ORDER BY grp), '[]'))::text,
                   'UTF8')
        FROM %s b LEFT JOIN (SELECT * FROM cuts WHERE largest IS NULL) c USING (grp)
        LEFT JOIN (
            SELECT grp, json_agg(json_build_array(score, encode(key, 'hex'), largest, keys)
                                 ORDER BY score, key) AS further
            FROM (SELECT c.grp, c.score, c.key, c.largest, CASE WHEN c.count <= 50 THEN
                             array_remove(array_agg(encode(curate_internal.bytes(r.id), 'hex')
                                                    ORDER BY curate_internal.bytes(r.id)), NULL) END AS keys
                  FROM cuts c LEFT JOIN %s r
                      ON r.grp = c.grp AND c.count <= 50 AND r.cost <= c.largest
                         AND r.score BETWEEN c.last_score AND c.score
                  WHERE c.largest IS NOT NULL GROUP BY c.grp, c.score, c.key, c.largest, c.count) c
            GROUP BY grp) f USING (grp)
        WHERE grp IS NOT NULL
        $query$, all_cuts, seed, budgets, outcome.features), NULL::bytea);
    RETURN outcome;
END
$$;

-- A group that the fit never saw is kept by the share, if the budget is one.
CREATE FUNCTION curate_internal.sample_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rest boolean := (job.options ->> 'rest')::boolean;
    seed bigint := coalesce(convert_from(outcome.state, 'UTF8')::json ->> 'seed',
                            job.options ->> 'seed')::bigint;
BEGIN
    outcome.decisions := curate_internal.create_table_as(destination, curate_internal.budget_decisions_sql(
        job, outcome, format($query$
            SELECT r.*, %s AS copies
            FROM (SELECT r.*, coalesce(c.whole + CASE
                      WHEN (r.score, curate_internal.bytes(r.id)) < (c.score, c.key) THEN 1
                      WHEN c.further IS NULL THEN 0
                      ELSE (EXISTS (
                          SELECT FROM jsonb_array_elements(c.further) f
                          WHERE r.cost <= (f -> 2)::numeric AND (r.score, curate_internal.bytes(r.id))
                                < ((f -> 0)::float8, decode(f ->> 1, 'hex'))
                            AND (f -> 3 = 'null' OR f -> 3 ? encode(curate_internal.bytes(r.id), 'hex'))
                      ))::integer END,
                      ceil(%s - r.score)::integer) AS drawn
                  FROM %s r
                  LEFT JOIN (SELECT decode(c ->> 0, 'hex') AS grp, (c ->> 1)::integer AS whole,
                                    (c ->> 2)::float8 AS score, decode(c ->> 3, 'hex') AS key,
                                    (c ->> 4)::jsonb AS further
                             FROM json_array_elements(convert_from($1, 'UTF8')::json -> 'cuts') c
                             OFFSET 0) c USING (grp) %s) r
            $query$, CASE WHEN rest THEN '(drawn = 0)::integer' ELSE 'drawn' END,
            CASE WHEN job.options ->> 'weights' IS NULL
                 THEN coalesce((job.options ->> 'keep')::numeric, 0) ELSE 0 END,
            coalesce(outcome.features, curate_internal.sample_rows(job, seed)), curate_internal.fence(job)),
        quote_literal(CASE WHEN rest THEN 'drawn' ELSE 'not_drawn' END)), outcome.state);
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.sample(
    corpus regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    group_by text DEFAULT NULL,
    weights regclass DEFAULT NULL,
    seed bigint DEFAULT 0,
    tokenizer text DEFAULT 'standard',
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    rest boolean DEFAULT false,
    max_copies integer DEFAULT 1,
    cost_column text DEFAULT NULL,
    keep_cost numeric DEFAULT NULL,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'sample', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'keep', keep, 'keep_words', keep_words, 'group_by', group_by,
            'weights', curate_internal.qualified(weights), 'seed', seed, 'tokenizer', tokenizer, 'rest', rest,
            'max_copies', max_copies, 'cost_column', cost_column, 'keep_cost', keep_cost));
COMMENT ON FUNCTION curate.sample(
    regclass, text, numeric, numeric, text, regclass, bigint, text, text, text, boolean,
    boolean, integer, text, numeric, text) IS
    'keeps random documents, up to a budget';
