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
            text_hash uuid);
        CREATE INDEX ON %1$s (run, step);
        COMMENT ON COLUMN %1$s.loss IS 'the sum of the token losses, in nats';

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
COMMENT ON FUNCTION curate_internal.create_loss_table(regclass, text, text, text) IS
    'makes a loss table in a given schema';

CREATE FUNCTION curate.create_loss_table(corpus regclass, name text, id_column text DEFAULT 'id')
    RETURNS regclass
    LANGUAGE sql
    RETURN curate_internal.create_loss_table(corpus, name, pg_catalog.current_schema()::text, id_column);
COMMENT ON FUNCTION curate.create_loss_table(regclass, text, text) IS
    'makes a table for a corpus''s losses, and a view of their trajectories';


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
                         ('tokens', 'integer'), ('text_hash', 'uuid')) o (name, type)
            LEFT JOIN curate_internal.columns(losses) c USING (name));
END
$$;
COMMENT ON FUNCTION curate_internal.loss_rows(regclass) IS
    'a query that reads any relation with id and loss as a loss table, and takes conditions with AND';

CREATE FUNCTION curate.runs(losses regclass)
    RETURNS TABLE (run text, step bigint, facts bigint, memorised float8, mean_loss float8,
                   tokens bigint)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    all_rows text := curate_internal.loss_rows(losses) || ' AND loss IS NOT NULL';
BEGIN
    FOR run, step IN
        EXECUTE format('SELECT run, max(step) FROM (%s) l GROUP BY run ORDER BY run', all_rows)
    LOOP
        -- Spans come first, since a step that has any is judged by them, as in prune.
        -- exp() raises an error where it would underflow.
        EXECUTE format($sql$
            SELECT count(*), sum(CASE WHEN loss < 700 THEN exp(-loss) ELSE 0 END),
                   avg(loss), sum(tokens)
            FROM (SELECT span, min(loss) AS loss, max(tokens) AS tokens
                  FROM (%s AND run %s AND step %s) l
                  GROUP BY text_hash, CASE WHEN text_hash IS NULL THEN id END, span) facts
            GROUP BY span IS NULL ORDER BY span IS NULL LIMIT 1
            $sql$, all_rows, coalesce('= ' || quote_literal(run), 'IS NULL'),
            coalesce('= ' || step, 'IS NULL'))
        INTO facts, memorised, mean_loss, tokens;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate.runs(regclass) IS 'the facts that each run had memorised at its last step';
