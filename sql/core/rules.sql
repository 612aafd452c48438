-- Users' conditions: the rules of filter, and only_where. src/job/rules.c says how they are kept.

-- A free name beside an output's, qualified and quoted.
CREATE FUNCTION curate_internal.attachment_name(job curate_internal.job, suffix text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text := job.view_name || suffix;
    n integer := 0;
BEGIN
    WHILE to_regclass(format('%I.%I', job.schema_name, name)) IS NOT NULL LOOP
        n := n + 1;
        name := job.view_name || suffix || n;
    END LOOP;
    RETURN format('%I.%I', job.schema_name, name);
END
$$;

-- Refuses what is not one expression.
CREATE FUNCTION curate_internal.check_syntax(condition text) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_check_syntax'
    LANGUAGE c STABLE STRICT;

-- The rules in a view, as SQL over a row s of the corpus, with the columns that they read.
CREATE FUNCTION curate_internal.stored_rules(rules regclass, corpus regclass)
    RETURNS TABLE (name text, condition text, columns smallint[])
    AS 'MODULE_PATHNAME', 'curate_stored_rules'
    LANGUAGE c STABLE STRICT ROWS 5;

-- The relations that the rules in a view read in subqueries.
CREATE FUNCTION curate_internal.relations_in_rules(rules regclass) RETURNS regclass[]
    AS 'MODULE_PATHNAME', 'curate_relations_in_rules' LANGUAGE c STABLE STRICT;

-- The rules in a view, each with the names of the columns that it reads.
CREATE FUNCTION curate_internal.rules(rules regclass, corpus regclass)
    RETURNS TABLE (n bigint, name text, condition text, reads text[])
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT r.ordinality, r.name, r.condition,
           ARRAY(SELECT c.name FROM curate_internal.columns(corpus) c
                 WHERE r.columns && ARRAY[c.place, 0::smallint])
    FROM curate_internal.stored_rules(rules, corpus) WITH ORDINALITY r
$$;

-- Runs a statement with another search_path.
CREATE FUNCTION curate_internal.execute_on_path(statement text, path text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE statement;
END
$$;

-- Refuses a rule, by its name, unless it is one boolean condition on the corpus.
CREATE FUNCTION curate_internal.check_rule(
    job curate_internal.job, view_name text, name text, condition jsonb)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    hint text;
BEGIN
    IF jsonb_typeof(condition) <> 'string' OR condition #>> '{}' !~ '[^[:space:]]' THEN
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
    EXECUTE format('DROP VIEW %s', view_name::regclass);
END
$$;

-- The view that holds some rules. A direct call makes it, with the caller's search_path, and a
-- refresh has it already.
CREATE FUNCTION curate_internal.store_rules(
    job curate_internal.job, rules jsonb, suffix text, stored regclass)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name text;
BEGIN
    IF job.caller_path IS NULL AND stored IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('the rules of %s are gone', (job.old).view),
            DETAIL = 'Their view was dropped, perhaps along with something that a rule named.',
            HINT = format('Call curate.%s again, with replace => true.', job.operation);
    ELSIF job.caller_path IS NULL THEN
        RETURN stored;
    END IF;
    PERFORM curate_internal.drop_relations(ARRAY[stored]);
    view_name := curate_internal.attachment_name(job, suffix);
    PERFORM curate_internal.check_rule(job, view_name, r.key, r.value) FROM jsonb_each(rules) r;
    PERFORM curate_internal.execute_on_path(
        format('CREATE VIEW %s AS SELECT %s FROM %s WHERE false', view_name,
               string_agg(format(E'(%s\n)::pg_catalog.bool AS %I', r.value, r.key), ', '),
               curate_internal.qualified(job.corpus)), job.caller_path)
    FROM jsonb_each_text(rules) r;
    RETURN view_name::regclass;
END
$$;

-- Would a scan work out this expression where the text is? Only postgres_fdw knows what it can
-- send, and its plan shows that: the scan of a remote aggregate names no relation.
CREATE FUNCTION curate_internal.is_shippable(job curate_internal.job, expression text) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off
AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || curate_internal.scan(job, ARRAY['value', expression]) INTO plan;
    RETURN NOT plan @? 'strict $.** ? (@."Node Type" == "Foreign Scan" && exists (@."Relation Name"))';
END
$$;

-- A value, worked out on this server: postgres_fdw sends no stable function.
CREATE FUNCTION curate_internal.locally(value boolean) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN value; END';

-- SQL for a scan with some features, and the value of each rule as rule_1, rule_2 and so on. Rules
-- that leave the text alone are settled beside the decisions, where the text is elsewhere or not
-- needed.
CREATE FUNCTION curate_internal.scan_rules(job curate_internal.job, rules regclass, features text[])
    RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rule record;
    on_metadata text;
    shards text;
BEGIN
    FOR rule IN SELECT * FROM curate_internal.rules(rules, job.corpus) LOOP
        shards := format('the shards, for rule "%s"', rule.name);
        IF ((job.plan).remote OR features = '{}') AND job.text_column <> ALL (rule.reads) THEN
            on_metadata := concat(on_metadata, format(', %s AS rule_%s', rule.condition, rule.n));
            CONTINUE;
        ELSIF (job.plan).remote AND NOT curate_internal.is_shippable(job, rule.condition) THEN
            PERFORM curate_internal.report_fetching(
                shards, 'use only operators and immutable functions of PostgreSQL or pg_curate');
        ELSIF (job.plan).remote
            AND NOT curate_internal.shards_share_locale((job.plan).parts, rule.reads) THEN
            rule.condition := format('curate_internal.locally(%s)', rule.condition);
            PERFORM curate_internal.report_fetching(shards, 'give them this database''s locale');
        END IF;
        features := features || ARRAY['rule_' || rule.n, rule.condition];
    END LOOP;
    on_metadata := format('SELECT s.%I AS id', job.id_column) || on_metadata
                   || format(' FROM (%s) s', curate_internal.metadata(job)) || curate_internal.fence(job);
    RETURN CASE WHEN features = '{}' THEN on_metadata
                WHEN on_metadata IS NULL THEN curate_internal.scan(job, features)
                ELSE format('SELECT * FROM (%s) s LEFT JOIN (%s) m USING (id)',
                            curate_internal.scan(job, features), on_metadata) END;
END
$$;

-- create_table_as(), for a query with rules in it. If that fails, each rule runs alone, so that the
-- error can name the one at fault.
CREATE FUNCTION curate_internal.apply_rules(
    job curate_internal.job, rules regclass, destination text, query text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rule record;
BEGIN
    -- The list of "IN (SELECT ...)" is read again for each row unless its hash table may be this large.
    PERFORM set_config('hash_mem_multiplier', least(1000, 128e6 / pg_size_bytes(current_setting('work_mem')))::text, true)
    WHERE curate_internal.relations_in_rules(rules) <> '{}'
      AND pg_size_bytes(current_setting('work_mem')) * current_setting('hash_mem_multiplier')::float8 < 128e6;
    RETURN curate_internal.create_table_as(destination, query);
EXCEPTION WHEN feature_not_supported OR undefined_table THEN
    IF (job.plan).distributed THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('a rule cannot run on the workers: %s', SQLERRM),
            HINT = 'Give each table that a rule reads to create_reference_table().';
    END IF;
    RAISE;
WHEN data_exception OR cardinality_violation OR plpgsql_error OR sql_routine_exception THEN
    FOR rule IN SELECT * FROM curate_internal.rules(rules, job.corpus) LOOP
        BEGIN
            PERFORM curate_internal.evaluate(format('SELECT count(value) FROM (%s) s',
                curate_internal.scan(job, ARRAY['value', rule.condition])), 0::bigint);
        EXCEPTION WHEN OTHERS THEN
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('rule "%s" failed: %s', rule.name, SQLERRM),
                DETAIL = format('The rule is: %s', rule.condition);
        END;
    END LOOP;
    RAISE;
END
$$;

CREATE FUNCTION curate_internal.report_nulls(rule text, count bigint, result text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE USING
        MESSAGE = format('rule "%s" was NULL for %s row%s', rule, count, CASE WHEN count > 1 THEN 's' END),
        DETAIL = result, HINT = 'Use coalesce() or IS NULL to say what a NULL means.';
END
$$;
