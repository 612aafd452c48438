-- A chain is resolved once, into a plan. The SQL of its rows is made from the effects of its steps,
-- over a row b of the base and the decisions d1, d2 and so on.

-- A view's columns, each with the present name of its source's column, or NULL if the step added
-- it.
CREATE FUNCTION curate_internal.column_origins(output curate_internal.output)
    RETURNS TABLE (place smallint, name text, origin text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT v.place, v.name, s.name
    FROM (SELECT c.*, CASE WHEN e.kind IS NULL
                           THEN count(*) FILTER (WHERE e.kind IS NULL) OVER (ORDER BY c.place) END AS n
          FROM curate_internal.columns(output.view) c
          LEFT JOIN unnest(output.effects) e ON e.kind = 'adds_column' AND e.target = c.name) v
    LEFT JOIN (SELECT c.name, row_number() OVER (ORDER BY c.place) AS n
               FROM curate_internal.columns(output.source) c) s USING (n)
$$;

-- Follows a chain of outputs back, as far as the caller could read it step by step.
CREATE FUNCTION curate_internal.resolve(job curate_internal.job) RETURNS curate_internal.plan
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan curate_internal.plan;
    step curate_internal.output;
BEGIN
    plan.base := job.corpus;
    plan.steps := '{}';
    plan.verified := false;
    LOOP
        step := curate_internal.find_output(plan.base);
        EXIT WHEN step.view IS NULL;
        step := curate_internal.checked(step);
        EXIT WHEN (step.metadata ->> 'id_column', step.metadata ->> 'text_column')
                  <> (job.id_column, job.text_column)
            OR NOT curate_internal.may_bypass(ARRAY[step.source, step.decisions]::oid[])
            OR EXISTS (SELECT FROM curate_internal.column_origins(step) c WHERE c.name <> c.origin);
        step.metadata := NULL;
        plan.base := step.source;
        plan.steps := step || plan.steps;
    END LOOP;
    RETURN curate_internal.find_parts(job, plan);
END
$$;

-- Returns SQL for each column that some steps add or edit, and for whether each step met the text
-- that it had judged. A text is hashed once, and again only after an edit of that row. The nullif
-- makes the planner expect nearly all rows to pass, where it would guess half. Where they do,
-- text_hash gives the hash of the text that the last step leaves.
CREATE FUNCTION curate_internal.apply_effects(
    steps curate_internal.output[], text_column text,
    OUT computed jsonb, OUT intact text, OUT text_hash text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    effect curate_internal.effect;
    target text;
    hashed text;
    edited text;
BEGIN
    computed := '{}';
    FOR n IN 1 .. cardinality(steps) LOOP
        hashed := format('curate._unchanged(%s::text, d%s.text_hash)',
                         coalesce(computed ->> text_column, format('b.%I', text_column)), n);
        intact := CASE WHEN n = 1 THEN hashed ELSE format(
            '%s AND nullif(CASE WHEN %s THEN %s
                                ELSE coalesce(d%4$s.text_hash = d%5$s.text_hash,
                                              num_nulls(d%4$s.text_hash, d%5$s.text_hash) = 2) END,
                           false) IS NOT NULL',
            intact, edited, hashed, n - 1, n) END;
        edited := 'false';
        FOREACH effect IN ARRAY steps[n].effects LOOP
            CONTINUE WHEN effect.kind NOT IN ('adds_column', 'removes_lines', 'replaces_spans');
            target := coalesce(effect.target, text_column);
            computed := computed || jsonb_build_object(target, format(CASE
                WHEN effect.kind = 'adds_column' THEN '%2$s'
                WHEN effect.kind = 'removes_lines' THEN 'curate._without_lines(%s::text, %s)'
                WHEN effect.target IS NULL THEN 'curate._replaced(%s::text, %s)'
                -- Spans of another value would spoil this one, and leave what they were to replace.
                ELSE 'CASE WHEN d%3$s.reason = ''out_of_scope'' THEN %1$s
                           WHEN curate._unchanged(%1$s::text, d%3$s.%4$I)
                           THEN curate._replaced(%1$s::text, %2$s)::%5$s END' END,
                coalesce(computed ->> target, format('b.%I', target)),
                curate_internal.effect_sql(effect, n), n, effect.columns[3],
                (SELECT c.base_type FROM curate_internal.columns(steps[n].source) c
                 WHERE c.name = effect.target)));
            IF effect.target IS NULL THEN
                edited := format('d%s.%I <> ''{}''', n, effect.columns[1]);
            END IF;
        END LOOP;
    END LOOP;
    text_hash := format('curate.text_hash(%s::text)',
                        coalesce(computed ->> text_column, format('b.%I', text_column)));
    IF edited IS NOT NULL THEN
        text_hash := format('CASE WHEN %s THEN %s ELSE d%s.text_hash END', edited, text_hash, cardinality(steps));
    END IF;
END
$$;

-- SQL that narrows the rows b to the plan's keys, and to those that its steps kept.
CREATE FUNCTION curate_internal.joins_sql(plan curate_internal.plan, id_column text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(' JOIN ' || plan.keys::text || ' n ON n.id = b.' || quote_ident(id_column),
                  ' AND b.' || quote_ident(id_column) || plan.key_range,
                  string_agg(format(' JOIN %1$s d%2$s ON d%2$s.id = b.%3$I AND d%2$s.kept%4$s',
                                    s.decisions, s.ordinality, id_column,
                                    ' AND d' || s.ordinality || '.id' || plan.key_range),
                             '' ORDER BY s.ordinality))
    FROM unnest(plan.steps) WITH ORDINALITY s
$$;
