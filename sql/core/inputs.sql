-- Whether the relations on which an output depends, other than its corpus, have changed

-- A relation by its qualified name, or NULL if it is gone or hidden from the caller.
CREATE FUNCTION curate_internal.find_relation(name text) RETURNS regclass
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT c.oid::regclass FROM pg_catalog.parse_ident(name) part
            JOIN pg_catalog.pg_namespace n ON n.nspname = part[1]::name
            JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = part[2]::name
            WHERE pg_catalog.has_schema_privilege(n.oid, 'USAGE')
              AND NOT pg_catalog.pg_is_other_temp_schema(n.oid));

-- A digest of an input, whatever the order of its rows, and without the rows of some keys.
CREATE FUNCTION curate_internal.fingerprint(
    input curate_internal.input, left_out regclass DEFAULT NULL)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.evaluate(format(
        'SELECT concat_ws('' '', count(*), sum(%s)) FROM %s s WHERE true %s %s',
        curate_internal.hash_sql(input.columns), curate_internal.find_relation(input.relation),
        (SELECT string_agg(format('AND s.%I %s %L', c ->> 0, c ->> 1, c ->> 2), ' ')
         FROM jsonb_array_elements(input.conditions) c WHERE c ->> 1 IN ('=', '<=', '>=')),
        'AND NOT EXISTS (SELECT FROM ' || left_out::text || ' n WHERE curate_internal.bytes(n.id)
                         = curate_internal.bytes(s.' || quote_ident(input.key) || '))'), NULL::text)
$$;

-- An operation's inputs, and then the relations that the rules in some attachments name, with the
-- columns that those read.
CREATE FUNCTION curate_internal.all_inputs(declared curate_internal.input[], attachments regclass[])
    RETURNS curate_internal.input[]
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT declared || ARRAY(
        SELECT curate_internal.new_input(u.relation, (
            SELECT coalesce(array_agg(c.name ORDER BY c.place) FILTER (WHERE d.objid IS NOT NULL),
                            array_agg(c.name ORDER BY c.place))
            FROM curate_internal.columns(u.relation) c LEFT JOIN pg_catalog.pg_depend d
                ON (d.classid, d.objid, d.refobjid, d.refobjsubid) = (w.tableoid, w.oid, u.relation, c.place)))
        FROM unnest(attachments) WITH ORDINALITY a (view, n)
        JOIN pg_catalog.pg_rewrite w ON w.ev_class = a.view AND w.ev_type = '1',
             unnest(curate_internal.relations_in_rules(w.ev_class)) WITH ORDINALITY u (relation, m)
        ORDER BY a.n, u.m)
$$;

-- The inputs that have changed since an output was made. With new keys, the rows of an input that
-- are about those do not count, and an input that has no fingerprint yet does.
CREATE FUNCTION curate_internal.stale_inputs(output curate_internal.output, new_keys regclass)
    RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    inputs curate_internal.input[] := curate_internal.all_inputs(
        ARRAY(SELECT i FROM jsonb_populate_recordset(NULL::curate_internal.input,
                                                     output.metadata -> 'inputs') i),
        output.scope || output.attachments);
    relation regclass;
    recorded text;
    stale text[] := ARRAY[]::text[];
BEGIN
    FOR n IN 1 .. cardinality(inputs) LOOP
        relation := curate_internal.find_relation(inputs[n].relation);
        recorded := output.metadata -> 'fingerprints' ->> (n - 1);
        CONTINUE WHEN inputs[n].relation = ANY (stale) OR (recorded IS NULL AND new_keys IS NULL);
        IF has_any_column_privilege(relation, 'SELECT') IS NOT TRUE THEN
            RAISE NOTICE 'cannot tell whether % has changed, since it is gone or you may not read it',
                inputs[n].relation;
        ELSIF (CASE WHEN inputs[n].columns <@ ARRAY(SELECT c.name FROM curate_internal.columns(relation) c)
                    THEN recorded = curate_internal.fingerprint(inputs[n])
                         OR (inputs[n].key IS NOT NULL AND new_keys IS NOT NULL
                             AND recorded = curate_internal.fingerprint(inputs[n], new_keys))
               END) IS NOT TRUE
        THEN
            stale := stale || inputs[n].relation;
        END IF;
    END LOOP;
    RETURN stale;
END
$$;
