\echo Use "ALTER EXTENSION pg_curate UPDATE" to load this file. \quit

-- An update keeps the types of the values that users store, and defines all else anew. The Makefile
-- puts a fresh installation's files between this one and after.sql, with CREATE OR REPLACE.
--  What cannot be replaced in place is set aside here: the inner parts, and the public functions
-- whose arguments or results have changed. Release 1.0.0 kept its inner parts in the schema curate.

CREATE SCHEMA curate_outdated;
CREATE SCHEMA curate_outdated_internal;

DO $$
DECLARE
    extension oid := (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'pg_curate');
    member record;
    dependents text;
BEGIN
    IF to_regnamespace('curate_internal') IS NULL THEN
        CREATE SCHEMA curate_internal;
        COMMENT ON SCHEMA curate_internal IS 'the inner parts of pg_curate, which any release may change';
        GRANT USAGE ON SCHEMA curate_internal TO PUBLIC;
    END IF;

    FOR member IN
        SELECT CASE WHEN p.oid IS NULL THEN o.type ELSE 'routine' END AS type, o.identity, n.name,
               o.schema = 'curate' AND NOT starts_with(n.name, '_') AS is_public,
               EXISTS (SELECT FROM pg_catalog.pg_depend u
                       WHERE (u.refclassid, u.refobjid) = (p.tableoid, p.oid)
                         AND u.classid = ANY ('{pg_type, pg_operator, pg_amproc, pg_cast}'::regclass[]))
                   AS serves_values,
               p.oid::regprocedure AS function, o.schema
        FROM pg_catalog.pg_depend d
        LEFT JOIN pg_catalog.pg_proc p ON (p.tableoid, p.oid) = (d.classid, d.objid),
             pg_identify_object(d.classid, d.objid, 0) o, coalesce(p.proname::text, o.name) n (name)
        WHERE d.refobjid = extension AND d.deptype = 'e' AND o.schema IN ('curate', 'curate_internal')
          AND o.type IN ('function', 'aggregate', 'type', 'view')
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend i
                          WHERE (i.classid, i.objid, i.deptype) = (d.classid, d.objid, 'i'))
        ORDER BY p.oid IS NULL
    LOOP
        IF member.is_public THEN
            CONTINUE WHEN member.name NOT IN ('uce_filter', 'prune', 'decontaminate', 'dedup', 'dedup_lines',
                                              'filter', 'sample', 'verify', 'chain', 'runs')
                AND member.function::text NOT IN ('curate.refresh(regclass)', 'curate.mixture(regclass,regclass)');
            CONTINUE WHEN member.type <> 'routine';
            EXECUTE format('ALTER ROUTINE %s SET SCHEMA curate_outdated', member.function);
        ELSIF member.serves_values THEN
            EXECUTE format('COMMENT ON FUNCTION %1$s IS NULL; ALTER FUNCTION %1$s SET SCHEMA curate_internal',
                           member.function);
            IF member.schema = 'curate' THEN
                EXECUTE format('ALTER FUNCTION %s RENAME TO %I', member.function, substr(member.name, 2));
            END IF;
        ELSIF member.name NOT IN ('_unchanged', '_without_lines', '_recorded') THEN
            EXECUTE format('ALTER %s %s SET SCHEMA curate_outdated_internal', member.type,
                           coalesce(member.function::text, member.identity));
        END IF;
    END LOOP;

    SELECT string_agg(DISTINCT pg_describe_object(u.classid, u.objid, 0), ', ') INTO dependents
    FROM pg_catalog.pg_depend d
    LEFT JOIN pg_catalog.pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid),
    LATERAL (SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass END,
                    coalesce(r.ev_class, d.objid)) u (classid, objid)
    WHERE d.deptype = 'n' AND d.objid >= 16384
      AND starts_with((pg_identify_object(d.refclassid, d.refobjid, 0)).schema, 'curate_outdated')
      AND starts_with((pg_identify_object(u.classid, u.objid, 0)).schema, 'curate_outdated') IS NOT TRUE
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend m
                      WHERE (m.classid, m.objid, m.refobjid, m.deptype) = (u.classid, u.objid, extension, 'e'));
    IF dependents IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'cannot update pg_curate while other objects are bound to functions that change',
            DETAIL = format('These are: %s.', dependents),
            HINT = 'Drop them, update, and create them again.';
    END IF;
END
$$;
