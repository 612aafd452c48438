-- The operation filter. See src/job/rules.c for how users' rules are kept.

CREATE FUNCTION curate_internal.check_syntax(condition text) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_check_syntax'
    LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION curate_internal.check_syntax(text) IS 'refuses what is not one expression';

CREATE FUNCTION curate_internal.stored_rules(rules regclass, corpus regclass)
    RETURNS TABLE (name text, condition text, columns smallint[])
    AS 'MODULE_PATHNAME', 'curate_stored_rules'
    LANGUAGE c STABLE STRICT ROWS 5;
COMMENT ON FUNCTION curate_internal.stored_rules(regclass, regclass) IS
    'the rules in a view, as SQL over a row s of the corpus, with the columns that they read';

CREATE FUNCTION curate_internal.user_rules(job curate_internal.job)
    RETURNS TABLE (name text, condition text, reads text[])
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT r.name, r.condition,
           ARRAY(SELECT c.name FROM curate_internal.columns(job.corpus) c
                 WHERE r.columns && ARRAY[c.place, 0::smallint])
    FROM curate_internal.stored_rules(job.attachments[1], job.corpus) r
$$;
COMMENT ON FUNCTION curate_internal.user_rules(curate_internal.job) IS
    'the rules that a job got from drop_if';

CREATE FUNCTION curate_internal.execute_on_path(statement text, path text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION curate_internal.execute_on_path(text, text) IS
    'runs a statement with another search_path';

CREATE FUNCTION curate_internal.check_rule(job curate_internal.job, name text, condition jsonb)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name text := curate_internal.attachment_name(job, '_rules');
    hint text;
BEGIN
    IF name = '' OR name::name::text <> name OR name = 'kept'
        OR name IN (SELECT r.rule FROM curate_internal.preset_rules() r
                    WHERE job.options -> 'presets' ? r.preset)
    THEN
        RAISE invalid_name USING
            MESSAGE = format('a rule cannot be named "%s"', name),
            HINT = format('Use 1 to %s bytes, and neither "kept" nor a name from the presets in use.',
                          current_setting('max_identifier_length'));
    ELSIF jsonb_typeof(condition) <> 'string' OR condition #>> '{}' !~ '[^[:space:]]' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('rule "%s" is %s, and not a string that holds a condition', name, condition);
    END IF;

    -- A view runs nothing. Its WHERE refuses other types, aggregates and sets.
    BEGIN
        PERFORM curate_internal.check_syntax(condition #>> '{}');
        PERFORM curate_internal.execute_on_path(
            format(E'CREATE VIEW %s AS SELECT FROM %s WHERE (%s\n)', view_name,
                   curate_internal.qualified(job.corpus), condition #>> '{}'), job.caller_path);
    EXCEPTION
        WHEN invalid_table_definition THEN
            RAISE invalid_table_definition USING
                MESSAGE = format('rule "%s" reads a temporary relation', name),
                HINT = 'Use a permanent one, or make the output temporary too.';
        WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
            OR invalid_schema_name
        THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            RAISE USING
                ERRCODE = SQLSTATE, MESSAGE = format('rule "%s" is not valid: %s', name, SQLERRM),
                DETAIL = format('The rule is: %s', condition #>> '{}'),
                HINT = coalesce(nullif(hint, ''), 'Write one condition, as after WHERE.');
    END;
    EXECUTE format('DROP VIEW %s', view_name);
END
$$;
COMMENT ON FUNCTION curate_internal.check_rule(curate_internal.job, text, jsonb) IS
    'refuses a rule, by its name, unless it is one boolean condition on the corpus';

CREATE FUNCTION curate_internal.store_rules(job curate_internal.job, rules jsonb) RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name text := curate_internal.attachment_name(job, '_rules');
BEGIN
    PERFORM curate_internal.check_rule(job, r.key, r.value) FROM jsonb_each(rules) r;
    PERFORM curate_internal.execute_on_path(
        format('CREATE VIEW %s AS SELECT %s FROM %s WHERE false', view_name,
               string_agg(format(E'(%s\n)::pg_catalog.bool AS %I', r.value, r.key), ', '),
               curate_internal.qualified(job.corpus)), job.caller_path)
    FROM jsonb_each_text(rules) r;
    RETURN view_name::regclass;
END
$$;
COMMENT ON FUNCTION curate_internal.store_rules(curate_internal.job, jsonb) IS
    'makes the view that holds users'' rules, resolved with the caller''s search_path';

CREATE FUNCTION curate_internal.filter_describe(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules jsonb := coalesce(nullif(job.options -> 'drop_if', 'null'), '{}');
    presets jsonb := coalesce(nullif(job.options -> 'presets', 'null'), '[]');
    known text[] := ARRAY(SELECT DISTINCT r.preset FROM curate_internal.preset_rules() r ORDER BY 1);
    preset text;
BEGIN
    FOR preset IN SELECT jsonb_array_elements_text(presets) LOOP
        IF (preset = ANY (known)) IS NOT TRUE THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('unknown preset "%s"', coalesce(preset, 'NULL')),
                HINT = format('Use "%s".', array_to_string(known, '" or "'));
        END IF;
    END LOOP;
    IF jsonb_typeof(rules) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'drop_if must be an object of names and conditions',
            HINT = 'Write it as in {"short": "length(text) < 200"}.';
    ELSIF rules = '{}' AND presets = '[]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'filter needs drop_if, presets or both';
    END IF;

    IF job.caller_path IS NOT NULL THEN
        PERFORM curate_internal.drop_relations(job.attachments);
        job.attachments := ARRAY(SELECT curate_internal.store_rules(job, rules) WHERE rules <> '{}');
    ELSIF rules <> '{}' AND job.attachments = '{}' THEN
        RAISE undefined_table USING
            MESSAGE = format('the rules of %s are gone', (job.old).view),
            DETAIL = 'Their view was dropped, perhaps along with something that a rule named.',
            HINT = 'Call curate.filter again, with replace => true.';
    END IF;
    job.reads := ARRAY(SELECT unnest(r.reads) FROM curate_internal.user_rules(job) r);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.filter_describe(curate_internal.job) IS
    'checks the options of filter, and stores the rules of a direct call';

-- Only postgres_fdw knows what it can send, so this reads its plan.
CREATE FUNCTION curate_internal.runs_on_shards(job curate_internal.job, expression text)
    RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || curate_internal.scan(job, ARRAY['value', expression])
    INTO plan;
    RETURN plan @? 'strict $.**."Remote SQL" ? (@ like_regex "curate_internal[.]sole[(]")';
END
$$;
COMMENT ON FUNCTION curate_internal.runs_on_shards(curate_internal.job, text) IS
    'would a scan work out this expression where the text is?';

-- Inside an aggregate, postgres_fdw writes dates and intervals in the session's style.
CREATE FUNCTION curate_internal.filter_judge(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET DateStyle = 'ISO' SET IntervalStyle = 'postgres'
AS $$
DECLARE
    features text[] := ARRAY['text_hash', format('curate.text_hash(%s)', job.text)];
    text_hash text := 'text_hash';
    on_metadata text;
    names text[];
    tests text[];
    rule record;
BEGIN
    SELECT array_agg(r.rule), array_agg(format('get_bit(checked, %s) = 1', r.place))
    INTO names, tests
    FROM curate_internal.preset_rules() r WHERE job.options -> 'presets' ? r.preset;
    IF names IS NOT NULL THEN
        features := ARRAY['checked', format('curate_internal.check_presets(%s)', job.text)];
        text_hash := $sql$nullif(encode(substr(checked, 1, 16), 'hex'), repeat('0', 32))::uuid$sql$;
    END IF;

    FOR rule IN SELECT r.*, 'rule_' || r.ordinality AS result
                FROM curate_internal.user_rules(job) WITH ORDINALITY r
    LOOP
        names := names || rule.name;
        tests := tests || rule.result;
        -- One rule that stays on this server would bring all the text here with it.
        IF job.remote AND job.text_column <> ALL (rule.reads) THEN
            on_metadata := concat(on_metadata, format(', %s AS %s', rule.condition, rule.result));
            CONTINUE;
        ELSIF job.remote AND NOT curate_internal.runs_on_shards(job, rule.condition) THEN
            PERFORM curate_internal.report_fetching(
                format('the shards, for rule "%s"', rule.name),
                'use only operators and immutable functions of PostgreSQL or pg_curate');
        END IF;
        features := features || ARRAY[rule.result, rule.condition];
    END LOOP;

    PERFORM curate_internal.decide(job, format($query$
        SELECT id, rules = '{}' AS kept, NULL::float8 AS score,
               coalesce(rules[1], 'kept') AS reason, text_hash, rules
        FROM (SELECT id, %s AS text_hash, array_remove(ARRAY[%s], NULL) AS rules
              FROM (%s) s %s OFFSET 0) s
        $query$, text_hash,
        (SELECT string_agg(format('CASE WHEN %s THEN %L END', r.test, r.name), ', '
                           ORDER BY r.name COLLATE "C")
         FROM unnest(names, tests) r (name, test)),
        curate_internal.scan(job, features),
        CASE WHEN on_metadata IS NOT NULL THEN format(
            'LEFT JOIN (SELECT s.%I AS id %s FROM (%s) s OFFSET 0) m USING (id)',
            job.id_column, on_metadata, curate_internal.metadata(job)) END));
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.filter_judge(curate_internal.job) IS
    'makes the decisions of filter';

CREATE FUNCTION curate.filter(
    corpus regclass,
    output text,
    drop_if jsonb DEFAULT NULL,
    presets text[] DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'filter', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'drop_if', drop_if, 'presets', presets, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.filter(regclass, text, jsonb, text[], text, text, boolean) IS
    'drops the documents that break a rule';
