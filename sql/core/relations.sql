-- Names, columns and keys of the relations that users hand in

-- A relation's qualified and quoted name.
CREATE FUNCTION curate_internal.qualified(relation regclass) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT pg_catalog.format('%I.%I', n.nspname, c.relname)
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = relation);

-- A relation's columns, with their types as DDL.
CREATE FUNCTION curate_internal.columns(relation regclass)
    RETURNS TABLE (place smallint, name text, type text, base_type regtype)
    AS 'MODULE_PATHNAME', 'curate_columns'
    LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp;

-- Does a relation have this column?
CREATE FUNCTION curate_internal.has_column(relation regclass, column_name text) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN EXISTS (SELECT FROM curate_internal.columns(relation) c WHERE c.name = column_name);

-- A column's type, which must be one of those given unless they are NULL.
CREATE FUNCTION curate_internal.check_column(relation regclass, column_name text, types regtype[])
    RETURNS text
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_column record;
BEGIN
    SELECT * INTO found_column FROM curate_internal.columns(relation) c WHERE c.name = column_name;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of relation %s does not exist', column_name, relation),
            DETAIL = (SELECT format('Its columns are: %s.',
                                    string_agg(c.name, ', ' ORDER BY c.place))
                      FROM curate_internal.columns(relation) c);
    ELSIF found_column.base_type <> ALL (types) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column "%s" of relation %s has type %s',
                             column_name, relation, found_column.base_type),
            HINT = format('Use a column of one of these types: %s.', array_to_string(types, ', '));
    END IF;
    RETURN found_column.type;
END
$$;

-- The type of a column that can be a key.
CREATE FUNCTION curate_internal.check_key(relation regclass, column_name text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN curate_internal.check_column(relation, column_name,
                                '{bigint, integer, smallint, text, varchar, uuid}');

-- Is a relation temporary?
CREATE FUNCTION curate_internal.is_temporary(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT c.relpersistence = 't' FROM pg_catalog.pg_class c WHERE c.oid = relation);

-- Parses the name of a relation to make, which must leave room for a suffix.
CREATE FUNCTION curate_internal.new_name(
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

-- The relations that each view reads.
CREATE VIEW curate_internal.view_inputs AS
    SELECT DISTINCT r.ev_class AS view, d.refobjid AS input
    FROM pg_catalog.pg_rewrite r
    JOIN pg_catalog.pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
    JOIN pg_catalog.pg_depend d
        ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
        AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid <> r.ev_class;
GRANT SELECT ON curate_internal.view_inputs TO PUBLIC;

-- A relation and all that it reads through views. Views can be made to read each other in a circle,
-- so the depth has a bound.
CREATE FUNCTION curate_internal.lineage(start regclass)
    RETURNS TABLE (relation regclass, depth integer)
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 5 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE walk (input, steps) AS (
        SELECT start::oid, 0
        UNION
        SELECT i.input, w.steps + 1
        FROM walk w, LATERAL (SELECT * FROM curate_internal.view_inputs i WHERE i.view = w.input OFFSET 0) i
        WHERE w.steps < 1000)
    SELECT w.input::regclass, max(w.steps) FROM walk w GROUP BY w.input;
END
$$;

-- A relation's columns as DDL, in order.
CREATE FUNCTION curate_internal.shape(relation regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN ARRAY(SELECT pg_catalog.format('%I %s', c.name, c.type)
                 FROM curate_internal.columns(relation) c ORDER BY c.place);

-- Rejects a repeated or NULL key.
CREATE FUNCTION curate_internal.refuse_key(key anyelement, copies bigint) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE USING
        ERRCODE = CASE WHEN key IS NULL THEN 'not_null_violation' ELSE 'unique_violation' END,
        MESSAGE = CASE WHEN key IS NULL THEN 'corpus has a NULL key'
                       ELSE format('corpus has %s rows with key %s', copies, key) END,
        HINT = 'Name a unique column without NULLs in id_column.';
END
$$;

-- Does a table have an index that keeps a column unique at all times?
CREATE FUNCTION curate_internal.is_unique(relation regclass, column_name text) RETURNS boolean
    LANGUAGE sql STABLE STRICT
    RETURN EXISTS (
        SELECT FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indrelid
        JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
        WHERE c.oid = relation AND a.attname = column_name AND i.indisunique AND i.indisvalid
          AND i.indimmediate AND i.indnkeyatts = 1 AND i.indpred IS NULL
          AND (c.relkind = 'p' OR NOT c.relhassubclass));

-- Has a relation, or any that it reads through views, row security?
CREATE FUNCTION curate_internal.reads_secured_rows(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE STRICT
    RETURN EXISTS (SELECT FROM curate_internal.lineage(relation) l
                   JOIN pg_catalog.pg_class c ON c.oid = l.relation AND c.relrowsecurity);

CREATE FUNCTION curate_internal.owner_of(relation regclass) RETURNS regrole
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT c.relowner::regrole FROM pg_catalog.pg_class c WHERE c.oid = relation);

-- Has the caller the rights of a relation's owner?
CREATE FUNCTION curate_internal.owns(relation regclass) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN coalesce(pg_catalog.pg_has_role(curate_internal.owner_of(relation), 'USAGE'), false);

-- Drops views and tables, in order.
CREATE FUNCTION curate_internal.drop_relations(relations regclass[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('DROP %s %s', CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, r.name)
        FROM unnest(relations) WITH ORDINALITY r (name, n)
        JOIN pg_catalog.pg_class c ON c.oid = r.name ORDER BY r.n
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
