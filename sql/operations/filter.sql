-- The operation filter. sql/core/rules.sql keeps and runs users' rules.

-- Checks the options of filter, and stores the rules of a direct call.
CREATE FUNCTION curate_internal.filter_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rules jsonb := coalesce(nullif(job.options -> 'drop_if', 'null'), '{}');
    presets jsonb := coalesce(nullif(job.options -> 'presets', 'null'), '[]');
    known text[] := ARRAY(SELECT DISTINCT r.preset FROM curate_internal.preset_rules() r ORDER BY 1);
    preset text;
    name text;
    description curate_internal.description;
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

    FOR name IN SELECT jsonb_object_keys(rules) LOOP
        IF name IN ('', 'kept', 'out_of_scope') OR name::name::text <> name
            OR name IN (SELECT r.rule FROM curate_internal.preset_rules() r WHERE presets ? r.preset)
        THEN
            RAISE invalid_name USING
                MESSAGE = format('a rule cannot be named "%s"', name),
                HINT = format('Use 1 to %s bytes, and not "kept", "out_of_scope" or a name from the '
                              'presets in use.', current_setting('max_identifier_length'));
        END IF;
    END LOOP;

    description.effects := ARRAY[curate_internal.new_effect('drops_rows')];
    description.attachments := ARRAY(
        SELECT curate_internal.store_rules(job, rules, '_rules', job.attachments[1]) WHERE rules <> '{}');
    description.reads := ARRAY(
        SELECT unnest(r.reads) FROM curate_internal.rules(description.attachments[1], job.corpus) r);
    RETURN description;
END
$$;

CREATE FUNCTION curate_internal.filter_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    features text[] := ARRAY['text_hash', format('curate.text_hash(%s)', job.text)];
    text_hash text := 'text_hash';
    rules regclass := outcome.attachments[1];
    names text[];
    tests text[];
    unknown text;
    rule record;
BEGIN
    SELECT array_agg(r.rule), array_agg(format('get_bit(checked, %s) = 1', r.place))
    INTO names, tests
    FROM curate_internal.preset_rules() r WHERE job.options -> 'presets' ? r.preset;
    IF names IS NOT NULL THEN
        features := ARRAY['checked', format('curate_internal.check_presets(%s)', job.text)];
        text_hash := $sql$nullif(encode(substr(checked, 1, 16), 'hex'), repeat('0', 32))::uuid$sql$;
    END IF;

    SELECT names || array_agg(r.name), tests || array_agg('rule_' || r.n),
           string_agg(format('CASE WHEN rule_%s IS NULL THEN %L END', r.n, r.name), ', ')
    INTO names, tests, unknown FROM curate_internal.rules(rules, job.corpus) r;

    outcome.decisions := curate_internal.apply_rules(job, rules, destination, format($query$
        SELECT id, rules = '{}' AS kept, NULL::float8 AS score,
               coalesce(rules[1], 'kept') AS reason, text_hash, rules %s
        FROM (SELECT id, %s AS text_hash, array_remove(ARRAY[%s], NULL) AS rules %s
              FROM (%s) s OFFSET 0) s
        $query$, CASE WHEN rules IS NOT NULL THEN ', null_rules' END, text_hash,
        (SELECT string_agg(format('CASE WHEN %s THEN %L END', r.test, r.name), ', '
                           ORDER BY r.name COLLATE "C")
         FROM unnest(names, tests) r (name, test)),
        ', nullif(array_remove(ARRAY[' || unknown || '], NULL), ''{}'') AS null_rules',
        curate_internal.scan_rules(job, rules, features)));

    IF rules IS NOT NULL THEN
        FOR rule IN EXECUTE format(
            'SELECT name, count(*) FROM (SELECT unnest(null_rules) FROM %s WHERE null_rules IS NOT NULL) r (name)
             GROUP BY 1 ORDER BY 1', outcome.decisions)
        LOOP
            PERFORM curate_internal.report_nulls(rule.name, rule.count, 'It drops none of them.');
        END LOOP;
    END IF;
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.filter(
    corpus regclass,
    output text,
    drop_if jsonb DEFAULT NULL,
    presets text[] DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'filter', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'drop_if', drop_if, 'presets', presets));
COMMENT ON FUNCTION curate.filter(regclass, text, jsonb, text[], text, text, boolean, text) IS
    'drops the documents that break a rule';
