-- The operation sample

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

-- Says which groups have too few words.
CREATE FUNCTION curate_internal.report_shortfalls(shortfalls text[]) RETURNS boolean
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

CREATE FUNCTION curate_internal.sample_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    budget_name text := curate_internal.one_of(job, '{keep, keep_words, keep_cost}');
    weights regclass := (job.options ->> 'weights')::regclass;
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(job, 'max_copies', 1000);
    PERFORM curate_internal.positive(job, budget_name, CASE budget_name
                WHEN 'keep' THEN (job.options ->> 'max_copies')::numeric ELSE 1e18 END),
            curate_internal.option(job, 'seed'), curate_internal.option(job, 'rest'),
            curate.to_unigram('', curate_internal.option(job, 'tokenizer'));
    IF weights IS NOT NULL AND job.options ->> 'group_by' IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'weights need group_by',
            HINT = 'Name the column whose values the weights are for.';
    END IF;
    description.cost_column := curate_internal.cost_column(job, budget_name);
    IF weights IS NOT NULL THEN
        PERFORM curate_internal.weights(weights);
        description.inputs := ARRAY[curate_internal.new_input(weights, '{name, weight}')];
    END IF;

    description.is_complement := (job.options ->> 'rest')::boolean;
    description.partner := job.options || jsonb_build_object('rest', NOT description.is_complement);
    description.effects := ARRAY[curate_internal.new_effect('drops_rows'), curate_internal.new_effect(
        'sums', '{words_in, words_out}'::text[]
                || CASE WHEN description.cost_column IS NOT NULL THEN '{cost_in, cost_out}'::text[] END)];
    IF (job.options ->> 'max_copies')::integer > 1 AND NOT description.is_complement THEN
        description.effects := description.effects || curate_internal.new_effect('repeats_rows', '{copies}');
    END IF;
    IF budget_name <> 'keep' THEN
        description.full_because := 'its budget is a fixed amount';
    END IF;
    RETURN description;
END
$$;

-- Each row's cost, draw and group.
CREATE FUNCTION curate_internal.sample_rows(job curate_internal.job) RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    features text[] := ARRAY[
        'text_hash', format('curate.text_hash(%s)', job.text),
        'words', format('curate.count_words(%s, %L)', job.text, job.options ->> 'tokenizer')];
    name text := 'NULL::text';
    cost text := 'coalesce(words, 0)';
BEGIN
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
        SELECT id, text_hash, coalesce(words, 0) AS words, %s AS cost,
               curate_internal.draw('sample', %L, curate_internal.bytes(id)) AS score,
               coalesce(decode('01', 'hex') || curate_internal.bytes(%3$s), '') AS grp,
               %3$s::text COLLATE "default" AS name
        FROM (%4$s) s
        $query$, cost, job.options ->> 'seed', name, curate_internal.scan(job, features)));
END
$$;

-- SQL for what each group may keep.
CREATE FUNCTION curate_internal.sample_budgets(job curate_internal.job) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The cost to keep out of a total.
    budget text := coalesce(
        'floor(' || (job.options ->> 'keep')::numeric || ' * %s)',
        floor(coalesce(job.options ->> 'keep_words', job.options ->> 'keep_cost')::numeric)::text);
BEGIN
    IF job.options ->> 'weights' IS NULL THEN
        RETURN format('SELECT grp, name, cost, %s AS budget FROM groups', format(budget, 'cost'));
    END IF;
    RETURN format(
        'SELECT g.grp, w.name, coalesce(g.cost, 0) AS cost, div(%s * w.weight, w.total) AS budget
         FROM (SELECT *, sum(weight) OVER () AS total FROM curate_internal.weights(%L::regclass)) w
         LEFT JOIN groups g ON quote_nullable(g.name) = quote_nullable(w.name)',
        format(budget, '(SELECT sum(cost) FROM groups)'), job.options ->> 'weights');
END
$$;

-- Finds where each group is cut. A group is repeated as often as it fits in its budget. It then
-- takes its rows once more, in the order of their draws, until the next would not fit. That row is
-- the group's cut.
CREATE FUNCTION curate_internal.sample_fit(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    outcome.features := curate_internal.sample_rows(job);
    outcome.state := curate_internal.evaluate(format($query$
        WITH groups AS (SELECT grp, min(name) AS name, sum(cost) AS cost FROM %1$s GROUP BY grp),
        budgets AS MATERIALIZED (
            SELECT *, CASE WHEN budget <= 0 THEN 0 WHEN cost = 0 THEN 1
                           ELSE least(div(budget, cost), %3$s) END::integer AS whole
            FROM (%2$s) b),
        cuts AS (
            SELECT grp, score, curate_internal.bytes(id) AS key
            FROM (SELECT r.grp, r.id, r.score, r.cost, b.budget - b.whole * b.cost AS room,
                         sum(r.cost) OVER (PARTITION BY r.grp
                                           ORDER BY r.score, curate_internal.bytes(r.id)
                                           ROWS UNBOUNDED PRECEDING) AS reach
                  FROM %1$s r JOIN budgets b USING (grp) WHERE b.budget > 0 AND b.whole < %3$s) r
            WHERE reach > room AND reach - cost <= room)
        SELECT convert_to(json_build_object('version', 1, 'cuts', coalesce(json_agg(
                   json_build_array(encode(grp, 'hex'), b.whole, coalesce(c.score, 0),
                                    encode(coalesce(c.key, ''), 'hex')) ORDER BY grp), '[]'))::text,
                   'UTF8')
        FROM budgets b LEFT JOIN cuts c USING (grp) WHERE grp IS NOT NULL
        HAVING (SELECT curate_internal.report_shortfalls(array_agg(
                    format('%%s has %%s of %%s', %4$s, cost * %3$s, budget) ORDER BY name))
                FROM budgets WHERE cost * %3$s < budget)
        $query$, outcome.features, curate_internal.sample_budgets(job),
        (job.options ->> 'max_copies')::integer,
        CASE WHEN job.options ->> 'group_by' IS NULL THEN '''the corpus'''
             ELSE 'quote_nullable(name)' END), NULL::bytea);
    RETURN outcome;
END
$$;

CREATE FUNCTION curate_internal.sample_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rest boolean := (job.options ->> 'rest')::boolean;
BEGIN
    -- A group that the fit never saw is kept by the share, if the budget is one.
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
        SELECT id, copies > 0 AS kept, score,
               CASE WHEN copies > 0 THEN 'kept' ELSE %2$L END AS reason, text_hash,
               words AS words_in, copies * words AS words_out %3$s %4$s
        FROM (SELECT r.*, %5$s AS copies
              FROM (SELECT r.*, coalesce(
                        c.whole + ((r.score, curate_internal.bytes(r.id)) < (c.score, c.key))::int,
                        ceil(%6$s - r.score)::integer) AS drawn
                    FROM %1$s r
                    LEFT JOIN (SELECT decode(c ->> 0, 'hex') AS grp, (c ->> 1)::integer AS whole,
                                      (c ->> 2)::float8 AS score, decode(c ->> 3, 'hex') AS key
                               FROM json_array_elements(convert_from($1, 'UTF8')::json -> 'cuts') c
                               OFFSET 0) c USING (grp) OFFSET 0) r) r
        $query$, coalesce(outcome.features, curate_internal.sample_rows(job)),
        CASE WHEN rest THEN 'drawn' ELSE 'not_drawn' END,
        CASE WHEN job.options ->> 'cost_column' IS NOT NULL
             THEN ', cost AS cost_in, copies * cost AS cost_out' END,
        CASE WHEN (job.options ->> 'max_copies')::integer > 1 AND NOT rest THEN ', copies' END,
        CASE WHEN rest THEN '(drawn = 0)::integer' ELSE 'drawn' END,
        CASE WHEN job.options ->> 'weights' IS NULL
             THEN coalesce((job.options ->> 'keep')::numeric, 0) ELSE 0 END), outcome.state);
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
