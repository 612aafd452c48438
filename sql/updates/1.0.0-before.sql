\echo Use "ALTER EXTENSION pg_curate UPDATE" to load this file. \quit

-- The update from 1.0.0 starts here. The Makefile adds the layer and the operations, as a fresh
-- installation has them, and then 1.0.0-after.sql.

CREATE SCHEMA curate_internal;
COMMENT ON SCHEMA curate_internal IS 'the inner parts of pg_curate, which any release may change';
GRANT USAGE ON SCHEMA curate_internal TO PUBLIC;

DO $$
DECLARE
    old record;
BEGIN
    FOR old IN
        SELECT p.oid::regprocedure AS function, p.proname::text AS name FROM pg_catalog.pg_proc p
        JOIN pg_catalog.pg_depend d ON d.objid = p.oid AND d.classid = 'pg_proc'::regclass
        WHERE p.pronamespace = 'curate'::regnamespace AND d.deptype = 'e'
    LOOP
        -- Types, operators and aggregates are bound to these, so they move.
        IF old.name ~ '^_(unigram|imprint|blend)_' OR old.name IN (
            '_equal', '_not_equal', '_hash', '_sum_step', '_uce_final', '_icu_version',
            '_unchanged_support')
        THEN
            EXECUTE format('ALTER FUNCTION %s SET SCHEMA curate_internal', old.function);
            EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.function, substr(old.name, 2));
        ELSIF old.name IN (
            'uce_filter', 'prune', 'decontaminate', 'dedup', 'sample', 'refresh', 'mixture')
        THEN
            EXECUTE format('ALTER FUNCTION %s RENAME TO %I',
                           old.function, '_' || old.name || '_1_0');
        END IF;
    END LOOP;
END
$$;

