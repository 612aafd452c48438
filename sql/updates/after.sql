
-- Each function that was set aside leaves its grants and revokes to its successor.
DO $$
DECLARE
    pair record;
    statement text;
BEGIN
    FOR pair IN
        SELECT old.proacl, old.proowner, new.oid::regprocedure AS new
        FROM pg_catalog.pg_proc old JOIN pg_catalog.pg_proc new USING (proname)
        WHERE old.pronamespace = 'curate_outdated'::regnamespace AND old.proacl IS NOT NULL
          AND new.pronamespace = 'curate'::regnamespace
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', pair.new);
        FOR statement IN
            SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s %s', pair.new,
                          CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                          CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
            FROM aclexplode(pair.proacl) a WHERE a.grantee <> pair.proowner
        LOOP
            EXECUTE statement;
        END LOOP;
        -- pg_dump leaves out what an extension's script granted, but these are the user's grants.
        DELETE FROM pg_catalog.pg_init_privs
        WHERE classoid = 'pg_proc'::regclass AND objoid = pair.new;
        DELETE FROM pg_catalog.pg_shdepend
        WHERE dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
          AND classid = 'pg_proc'::regclass AND objid = pair.new AND deptype = 'i';
    END LOOP;
END
$$;

DROP SCHEMA curate_outdated, curate_outdated_internal CASCADE;
