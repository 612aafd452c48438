-- Losses, and the rule that prunes by them

CREATE FUNCTION curate.keep_probability(
    loss float8, quantile numeric, method text DEFAULT 'flatten',
    min_probability numeric DEFAULT 0.25)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_keep_probability'
    LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate.keep_probability(float8, numeric, text, numeric) IS
    'the chance that pruning keeps a row, among the losses of its partition';

CREATE FUNCTION curate.fact_capacity(
    parameters float8, bits_per_fact float8, bits_per_parameter float8 DEFAULT 2)
    RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF least(parameters, bits_per_fact, bits_per_parameter) <= 0
        OR greatest(parameters, bits_per_fact, bits_per_parameter) >= 'Infinity'
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'parameters, bits_per_fact and bits_per_parameter must be finite and above 0';
    END IF;
    RETURN round(parameters * bits_per_parameter / bits_per_fact)::bigint;
END
$$;
COMMENT ON FUNCTION curate.fact_capacity(float8, float8, float8) IS
    'about how many facts a model can hold';

-- Makes a loss table in a given schema.
CREATE FUNCTION curate_internal.create_loss_table(
    corpus regclass, name text, default_schema text, id_column text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_type text := curate_internal.check_key(corpus, id_column);
    parsed record := curate_internal.new_name(name, '_trajectories', default_schema);
    losses text := format('%I.%I', parsed.schema_name, parsed.relation_name);
BEGIN
    -- No unique key: a repeated row must not fail a training job, and readers count it once.
    EXECUTE format($ddl$
        CREATE TABLE %1$s (
            run text NOT NULL,
            step bigint NOT NULL,
            id %2$s NOT NULL,
            span int4range CONSTRAINT span_is_bounded
                CHECK (NOT (isempty(span) OR lower_inf(span) OR upper_inf(span))
                       AND lower(span) >= 0),
            loss float8 NOT NULL CONSTRAINT loss_is_finite_and_not_negative
                CHECK (loss >= 0 AND loss < 'Infinity'),
            tokens integer CONSTRAINT tokens_are_not_negative CHECK (tokens >= 0),
            text_hash uuid,
            correct boolean);
        CREATE INDEX ON %1$s (run, step);
        -- A job that resumes deletes rows, which a published table refuses without an identity.
        ALTER TABLE %1$s REPLICA IDENTITY FULL;
        COMMENT ON COLUMN %1$s.loss IS 'the sum of the token losses, in nats';
        COMMENT ON COLUMN %1$s.correct IS
            'whether every token of a span or an answer was the first choice; NULL for a whole row';

        CREATE VIEW %3$I.%4$I AS
        SELECT run, id, span, first_step, last_step, steps, first_loss, last_loss, mean_loss, slope,
               CASE WHEN last_loss < 700 THEN exp(-last_loss) ELSE 0 END AS memorised
        FROM (SELECT run, id, span, min(step) AS first_step, max(step) AS last_step,
                     count(*) AS steps,
                     (array_agg(loss ORDER BY step))[1] AS first_loss,
                     (array_agg(loss ORDER BY step DESC))[1] AS last_loss,
                     avg(loss) AS mean_loss, regr_slope(loss, step::float8) AS slope
              FROM (SELECT run, id, span, step, min(loss) AS loss FROM %1$s
                    GROUP BY run, id, span, step) once
              GROUP BY run, id, span) trajectories
        $ddl$, losses, key_type, parsed.schema_name, parsed.relation_name || '_trajectories');
    RETURN losses::regclass;
END
$$;

CREATE FUNCTION curate.create_loss_table(corpus regclass, name text, id_column text DEFAULT 'id')
    RETURNS regclass
    LANGUAGE sql
    RETURN curate_internal.create_loss_table(corpus, name, pg_catalog.current_schema()::text, id_column);
COMMENT ON FUNCTION curate.create_loss_table(regclass, text, text) IS
    'makes a table for a corpus''s losses, and a view of their trajectories';

-- A query that reads any relation with id and loss as a loss table, and takes conditions with AND.
CREATE FUNCTION curate_internal.loss_rows(losses regclass) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM curate_internal.check_column(losses, 'id', NULL);
    PERFORM curate_internal.check_column(losses, 'loss',
                                         '{float8, real, numeric, bigint, integer, smallint}');
    RETURN (SELECT format('SELECT * FROM (SELECT l.id, l.loss::float8, %s FROM %s l) l WHERE true',
                          string_agg(format('%s::%s AS %I', coalesce('l.' || c.name, 'NULL'),
                                            o.type, o.name), ', ' ORDER BY o.name), losses)
            FROM (VALUES ('run', 'text'), ('step', 'bigint'), ('span', 'int4range'),
                         ('tokens', 'integer'), ('text_hash', 'uuid'), ('correct', 'boolean'))
                 o (name, type)
            LEFT JOIN curate_internal.columns(losses) c USING (name));
END
$$;

-- The chance that sampling gives the tokens of a loss. exp() raises an error where it would underflow.
CREATE FUNCTION curate_internal.chance_sql(loss text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN pg_catalog.format('CASE WHEN %1$s < 700 THEN exp(-%1$s) ELSE 0 END', loss);

-- A query for each distinct fact of a run, with its latest loss from first_step on. Spans count if
-- last_step has any, as in prune, and otherwise rows do. Copies count once, with their lowest loss.
CREATE FUNCTION curate_internal.run_facts_sql(
    losses regclass, run text, first_step bigint, last_step bigint)
    RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    of_run text := format('%s AND loss IS NOT NULL AND run %s', curate_internal.loss_rows(losses),
                          coalesce('= ' || quote_literal(run), 'IS NULL'));
    by_span boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (%s AND span IS NOT NULL AND step %s)',
                   of_run, coalesce('= ' || last_step, 'IS NULL'))
    INTO by_span;
    RETURN format($sql$
        SELECT DISTINCT ON (text_key, span) *
        FROM (SELECT DISTINCT ON (id, span) span, step, loss, tokens, correct,
                     coalesce(uuid_send(text_hash), convert_to(id::text, 'UTF8')) AS text_key
              FROM (%s AND span IS %s NULL %s) l
              ORDER BY id, span, step DESC NULLS LAST, loss, correct DESC NULLS LAST) latest
        ORDER BY text_key, span, step DESC NULLS LAST, loss, correct DESC NULLS LAST
        $sql$, of_run, CASE WHEN by_span THEN 'NOT' END, 'AND step >= ' || first_step);
END
$$;

CREATE FUNCTION curate.runs(losses regclass)
    RETURNS TABLE (run text, step bigint, facts bigint, memorised float8, mean_loss float8,
                   tokens bigint, correct bigint, first_step bigint)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    FOR run, step IN EXECUTE format(
        'SELECT run, max(step) FROM (%s AND loss IS NOT NULL) l GROUP BY run ORDER BY run',
        curate_internal.loss_rows(losses))
    LOOP
        EXECUTE format(
            'SELECT count(*), sum(%s), avg(loss), sum(tokens),
                    CASE WHEN count(correct) = count(*) THEN count(*) FILTER (WHERE correct) END,
                    min(step)
             FROM (%s) f',
            curate_internal.chance_sql('loss'), curate_internal.run_facts_sql(losses, run, NULL, step))
        INTO facts, memorised, mean_loss, tokens, correct, first_step;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate.runs(regclass) IS 'what each run knows, by the latest loss of each fact';

-- A query for the facts that a run scored at its last step.
CREATE FUNCTION curate_internal.final_facts_sql(losses regclass, run text) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last_step bigint;
    found_run boolean;
BEGIN
    EXECUTE format('SELECT step, true FROM (%s AND loss IS NOT NULL AND run = %L) l
                    ORDER BY step DESC LIMIT 1', curate_internal.loss_rows(losses), run)
    INTO last_step, found_run;
    IF found_run IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no losses of run "%s"', losses, run),
            HINT = 'curate.runs lists the runs of a loss table.';
    END IF;
    RETURN curate_internal.run_facts_sql(losses, run, last_step, last_step);
END
$$;

CREATE FUNCTION curate.compare_runs(
    losses regclass, run text, baseline text,
    OUT facts bigint, OUT correct bigint, OUT baseline_correct bigint, OUT gained bigint,
    OUT lost bigint, OUT memorised float8, OUT baseline_memorised float8)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    all_marked boolean;
BEGIN
    -- Grouping matches NULL spans, and cannot become a nested loop as a join could.
    EXECUTE format($sql$
        SELECT count(*), count(*) FILTER (WHERE ours), count(*) FILTER (WHERE theirs),
               count(*) FILTER (WHERE ours AND NOT theirs),
               count(*) FILTER (WHERE theirs AND NOT ours),
               sum(our_chance), sum(their_chance), count(ours = theirs) = count(*)
        FROM (SELECT bool_or(correct) FILTER (WHERE is_ours) AS ours,
                     bool_or(correct) FILTER (WHERE NOT is_ours) AS theirs,
                     max(%1$s) FILTER (WHERE is_ours) AS our_chance,
                     max(%1$s) FILTER (WHERE NOT is_ours) AS their_chance
              FROM (SELECT true AS is_ours, * FROM (%2$s) f
                    UNION ALL SELECT false, * FROM (%3$s) f) f
              GROUP BY text_key, span HAVING count(*) = 2) shared
        $sql$, curate_internal.chance_sql('loss'), curate_internal.final_facts_sql(losses, run),
        curate_internal.final_facts_sql(losses, baseline))
    INTO facts, correct, baseline_correct, gained, lost, memorised, baseline_memorised, all_marked;

    IF facts = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the last steps of runs "%s" and "%s" share no fact', run, baseline),
            HINT = 'Score both final models on one corpus, with the same options.';
    ELSIF NOT all_marked THEN
        RAISE NOTICE 'right answers are not counted, since some losses have no value in "correct"'
            USING HINT = 'Score both models again, on spans or on answers.';
        correct := NULL;
        baseline_correct := NULL;
        gained := NULL;
        lost := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION curate.compare_runs(regclass, text, text) IS
    'the right answers of two final models, on the facts that both scored';
