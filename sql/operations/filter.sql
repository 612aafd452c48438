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

-- Warns of each preset that drops nine rows in ten, as one that does not suit the corpus does. About
-- a megabyte of decisions stands for all.
CREATE FUNCTION curate_internal.report_harsh_presets(decisions regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    preset text;
    percent numeric;
    rule text;
BEGIN
    FOR preset, percent, rule IN EXECUTE format($query$
        WITH sampled AS (SELECT rules, count(*) FROM %s TABLESAMPLE SYSTEM ($1) REPEATABLE (0) GROUP BY 1),
        broken AS (SELECT r.preset, r.rule, d.rules, d.count
                   FROM sampled d JOIN curate_internal.preset_rules() r ON r.rule = ANY (d.rules))
        SELECT preset, floor(100 * sum(count) / total) AS percent,
               (SELECT rule FROM broken b WHERE b.preset = p.preset
                GROUP BY 1 ORDER BY sum(count) DESC, 1 LIMIT 1)
        FROM (SELECT DISTINCT preset, rules, count FROM broken) p, (SELECT sum(count) FROM sampled) t (total)
        GROUP BY preset, total HAVING total >= 5 AND sum(count) >= 0.9 * total ORDER BY 1
        $query$, decisions) USING least(100, 1e8 / (pg_relation_size(decisions) + 1))
    LOOP
        RAISE WARNING USING
            MESSAGE = format('preset "%s" drops %s%% of the rows', preset, percent),
            DETAIL = format('The rule that most of them break is %s.', rule),
            HINT = CASE preset
                WHEN 'any_language' THEN 'It is meant for whole pages of prose.'
                ELSE 'It is meant for whole pages of English prose, and "any_language" for other languages.'
                END || ' only_where limits a step to the rows that it suits.';
    END LOOP;
END
$$;

-- Two sorted lists of rules as one.
CREATE FUNCTION curate_internal.merge_rules(a text[], b text[]) RETURNS text[]
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ARRAY(SELECT r FROM pg_catalog.unnest(pg_catalog.array_cat(a, b)) r ORDER BY r COLLATE "C");

CREATE FUNCTION curate_internal.filter_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    features text[] := ARRAY['text_hash', format('curate.text_hash(%s)', job.text)];
    text_hash text := 'text_hash';
    rules regclass := outcome.attachments[1];
    flags integer := (SELECT bit_or(r.flag) FROM curate_internal.preset_rules() r
                      WHERE job.options -> 'presets' ? r.preset);
    broken text;
    unknown text;
    name text;
    count bigint;
BEGIN
    SELECT 'array_remove(ARRAY[' || string_agg(format('CASE WHEN rule_%s THEN %L END', r.n, r.name), ', '
                                               ORDER BY r.name COLLATE "C") || '], NULL)',
           string_agg(format('CASE WHEN rule_%s IS NULL THEN %L END', r.n, r.name), ', ')
    INTO broken, unknown FROM curate_internal.rules(rules, job.corpus) r;
    IF flags IS NOT NULL THEN
        features := ARRAY['checked', format('curate_internal.check_presets(%s, %s)', job.text, flags)];
        text_hash := '(checked).text_hash';
        broken := CASE WHEN broken IS NULL THEN '(checked).rules' ELSE format($sql$
            CASE WHEN %1$s = '{}' THEN (checked).rules WHEN (checked).rules = '{}' THEN %1$s
                 ELSE curate_internal.merge_rules(%1$s, (checked).rules) END $sql$, broken) END;
    END IF;

    outcome.decisions := curate_internal.apply_rules(job, rules, destination, format($query$
        SELECT id, cardinality(rules) = 0 AS kept, NULL::float8 AS score,
               coalesce(rules[1], 'kept') AS reason, text_hash, rules %s
        FROM (SELECT id, %s AS text_hash, %s AS rules %s FROM (%s) s %s) s
        $query$, CASE WHEN rules IS NOT NULL THEN ', null_rules' END, text_hash, broken,
        ', nullif(array_remove(ARRAY[' || unknown || '], NULL), ''{}'') AS null_rules',
        curate_internal.scan_rules(job, rules, features), curate_internal.fence(job)));

    PERFORM curate_internal.report_harsh_presets(outcome.decisions) WHERE flags IS NOT NULL;
    IF rules IS NOT NULL THEN
        FOR name, count IN EXECUTE format(
            'SELECT name, count(*) FROM (SELECT unnest(null_rules) FROM %s WHERE null_rules IS NOT NULL) r (name)
             GROUP BY 1 ORDER BY 1', outcome.decisions)
        LOOP
            PERFORM curate_internal.report_nulls(name, count, 'It drops none of them.');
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
