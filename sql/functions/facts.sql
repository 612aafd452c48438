-- Facts in plain text.

CREATE FUNCTION curate.find_facts(text text) RETURNS int4range[]
    AS 'MODULE_PATHNAME', 'curate_find_facts'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.find_facts(text) IS
    'the spans of plain prose that probably state a fact, in characters counted from 0';

-- What prune or focus decided of each span of a row, with its words if the text is given.
CREATE FUNCTION curate_internal.unpack_facts(facts bytea, text text)
    RETURNS TABLE (span_start integer, span_end integer, fact text, loss float8, tokens integer,
                   reason text)
    AS 'MODULE_PATHNAME', 'curate_unpack_facts'
    LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 10;

CREATE FUNCTION curate.fact_decisions(output regclass)
    RETURNS TABLE (id text, span int4range, fact text, loss float8, kept boolean, reason text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    step record;
    judged text;
BEGIN
    SELECT c.* INTO step FROM curate.chain(output) c
    WHERE c.output = fact_decisions.output AND c.operation IN ('prune', 'focus');
    IF NOT FOUND THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not an output of prune or focus', output),
            HINT = 'curate.chain lists the outputs that lead to a relation.';
    END IF;

    -- A full join cannot become a nested loop, whatever the estimates.
    judged := format(
        'SELECT d.*, d.id::text COLLATE "default" AS key,
                CASE WHEN curate._unchanged(s.%1$I::text, d.text_hash)
                     THEN s.%1$I::text COLLATE "default" END AS text
         FROM %2$s d FULL JOIN %3$s s ON s.%4$I = d.id OFFSET 0',
        step.text_column, step.decisions, step.source, step.id_column);
    IF curate_internal.has_column(step.decisions, 'facts') THEN
        RETURN QUERY EXECUTE format(
            $sql$SELECT d.key, int4range(f.span_start, f.span_end), f.fact, f.loss,
                        f.reason NOT IN ('over_capacity', 'well_learned'), f.reason
                 FROM (%s) d, curate_internal.unpack_facts(d.facts, d.text) f$sql$, judged);
    ELSIF curate_internal.has_column(step.decisions, 'masked_spans') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s was made by pg_curate 1.0.0, which kept no loss for each span',
                             output),
            HINT = 'Refresh it.';
    ELSE
        RETURN QUERY EXECUTE format(
            'SELECT d.key, NULL::int4range, d.text, d.score, d.kept, d.reason FROM (%s) d
             WHERE d.score IS NOT NULL', judged);
    END IF;
END
$$;
COMMENT ON FUNCTION curate.fact_decisions(regclass) IS 'what prune or focus decided of each fact';
