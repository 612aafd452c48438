-- Names, columns and targets of the relations that users hand in

CREATE FUNCTION curate._name(relation regclass) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT pg_catalog.format('%I.%I', n.nspname, c.relname)
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = relation);
COMMENT ON FUNCTION curate._name(regclass) IS 'a relation''s qualified and quoted name';

CREATE FUNCTION curate._columns(relation regclass)
    RETURNS TABLE (place smallint, name text, type text, base_type regtype)
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE c AS (
        SELECT attnum, attname, atttypid AS base_type,
               format_type(atttypid, atttypmod)
               || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation::text, '') AS type
        FROM pg_catalog.pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, t.typbasetype, c.type
        FROM c JOIN pg_catalog.pg_type t ON t.oid = c.base_type AND t.typtype = 'd')
    SELECT attnum, attname::text COLLATE "default", c.type, c.base_type::regtype
    FROM c JOIN pg_catalog.pg_type t ON t.oid = c.base_type AND t.typtype <> 'd'
$$;
COMMENT ON FUNCTION curate._columns(regclass) IS 'a relation''s columns, with their types as DDL';

CREATE FUNCTION curate._has_column(relation regclass, column_name text) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN EXISTS (SELECT FROM curate._columns(relation) c WHERE c.name = column_name);
COMMENT ON FUNCTION curate._has_column(regclass, text) IS 'does a relation have this column?';

CREATE FUNCTION curate._check_column(relation regclass, column_name text, types regtype[])
    RETURNS text
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_column record;
BEGIN
    SELECT * INTO found_column FROM curate._columns(relation) c WHERE c.name = column_name;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of relation %s does not exist', column_name, relation),
            DETAIL = (SELECT format('Its columns are: %s.',
                                    string_agg(c.name, ', ' ORDER BY c.place))
                      FROM curate._columns(relation) c);
    ELSIF found_column.base_type <> ALL (types) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of relation %s has type %s',
                             column_name, relation, found_column.base_type),
            HINT = format('Use a column of one of these types: %s.', array_to_string(types, ', '));
    END IF;
    RETURN found_column.type;
END
$$;
COMMENT ON FUNCTION curate._check_column(regclass, text, regtype[]) IS
    'a column''s type, which must be one of those given unless they are NULL';

CREATE FUNCTION curate._check_key(relation regclass, column_name text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN curate._check_column(relation, column_name,
                                '{bigint, integer, smallint, text, varchar, uuid}');
COMMENT ON FUNCTION curate._check_key(regclass, text) IS 'the type of a column that can be a key';

CREATE FUNCTION curate._check_unique(relation regclass, column_name text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key text;
    copies bigint;
BEGIN
    EXECUTE format('SELECT r.%1$I::text AS key, count(*) AS copies FROM %2$s r GROUP BY r.%1$I
                    HAVING count(*) > 1 OR r.%1$I IS NULL ORDER BY r.%1$I NULLS FIRST LIMIT 1',
                   column_name, relation) INTO key, copies;
    IF copies IS NULL THEN
        RETURN;
    ELSIF key IS NULL THEN
        RAISE not_null_violation USING
            MESSAGE = 'corpus has a NULL key',
            HINT = 'Name a unique column without NULLs in id_column.';
    END IF;
    RAISE unique_violation USING
        MESSAGE = format('corpus has %s rows with key %s', copies, key),
        HINT = 'Name a unique column without NULLs in id_column.';
END
$$;
COMMENT ON FUNCTION curate._check_unique(regclass, text) IS 'refuses a repeated or NULL key';

CREATE FUNCTION curate._is_temporary(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT c.relpersistence = 't' FROM pg_catalog.pg_class c WHERE c.oid = relation);
COMMENT ON FUNCTION curate._is_temporary(regclass) IS 'is a relation temporary?';

CREATE FUNCTION curate._new_name(
    given text, suffix text, default_schema text, OUT schema_name text, OUT relation_name text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts text[];
BEGIN
    BEGIN
        parts := parse_ident(given);
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF parts IS NULL OR cardinality(parts) > 2 THEN
        RAISE invalid_name USING
            MESSAGE = format('%L is not a valid name for a relation', given),
            HINT = 'Write it as in SQL: name, schema.name, or "Any Name" in double quotes.';
    END IF;

    relation_name := parts[cardinality(parts)];
    schema_name := CASE cardinality(parts) WHEN 2 THEN parts[1] ELSE default_schema END;
    IF schema_name IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'no schema has been selected to create in';
    ELSIF octet_length(relation_name || suffix)
        > current_setting('max_identifier_length')::integer THEN
        RAISE name_too_long USING
            MESSAGE = format('name "%s" is too long', relation_name),
            DETAIL = format('With "%s" it must fit in %s bytes.',
                            suffix, current_setting('max_identifier_length'));
    END IF;
END
$$;
COMMENT ON FUNCTION curate._new_name(text, text, text) IS
    'parses the name of a relation to make, which must leave room for a suffix';

CREATE VIEW curate._view_inputs AS
    SELECT DISTINCT r.ev_class AS view, d.refobjid AS input
    FROM pg_catalog.pg_rewrite r
    JOIN pg_catalog.pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
    JOIN pg_catalog.pg_depend d
        ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
        AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid <> r.ev_class;
COMMENT ON VIEW curate._view_inputs IS 'the relations that each view reads';
GRANT SELECT ON curate._view_inputs TO PUBLIC;

CREATE FUNCTION curate._lineage(start regclass) RETURNS TABLE (relation regclass, depth integer)
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE walk (relation, depth) AS (
        SELECT start::oid, 0
        UNION
        -- Views can be made to read each other in a circle, so the depth has a bound.
        SELECT i.input, w.depth + 1
        FROM walk w JOIN curate._view_inputs i ON i.view = w.relation
        WHERE w.depth < 1000)
    SELECT w.relation::regclass, max(w.depth) FROM walk w GROUP BY w.relation
$$;
COMMENT ON FUNCTION curate._lineage(regclass) IS 'a relation and all that it reads through views';

CREATE FUNCTION curate._target(target regclass, tokenizer text) RETURNS curate.unigram
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unigrams text[] := ARRAY(SELECT c.name FROM curate._columns(target) c
                             WHERE c.base_type = 'curate.unigram'::regtype ORDER BY c.place);
    words curate.unigram;
    nothing curate.unigram := curate.to_unigram('', coalesce(tokenizer, 'standard'));
BEGIN
    IF target IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'target cannot be NULL';
    ELSIF cardinality(unigrams) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('target %s has more than one column of type unigram', target),
            HINT = 'Make a view that selects one of them.';
    ELSIF cardinality(unigrams) = 1 THEN
        EXECUTE format('SELECT curate.sum(t.%I::curate.unigram) FROM %s t', unigrams[1], target)
            INTO words;
    ELSE
        PERFORM curate._check_column(target, 'text', '{text, varchar}');
        EXECUTE format('SELECT curate.unigram_agg(t.text::text, %L::text) FROM %s t',
                       curate.tokenizer(nothing), target) INTO words;
    END IF;
    -- Adding nothing makes sure that the tokenizers agree.
    RETURN coalesce(CASE WHEN tokenizer IS NULL THEN words ELSE curate.add(words, nothing) END,
                    nothing);
END
$$;
COMMENT ON FUNCTION curate._target(regclass, text) IS 'the words of a target relation';

