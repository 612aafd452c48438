"""Static checks of the installed PL/pgSQL."""

import pytest

from support.sql import available, rows


def faults(db, for_citus=False):
    """What plpgsql_check finds in the functions that name Citus's catalogs, or in the others."""
    if not available(db, "plpgsql_check"):
        pytest.skip("plpgsql_check is not installed")
    db.execute("""CREATE EXTENSION plpgsql_check; CREATE TABLE checked (id integer, text text);
                  SELECT curate.dedup('checked', 'once')""")
    findings = rows(
        db,
        """SELECT p.oid::regprocedure::text, c.lineno, c.message
           FROM pg_proc p JOIN pg_language l ON l.oid = prolang
           LEFT JOIN plpgsql_check_function_tb(
               p.oid,
               CASE prorettype WHEN 'trigger'::regtype THEN 'once_record' ELSE 0::regclass END,
               fatal_errors => false) c ON true
           WHERE pronamespace::regnamespace::text LIKE 'curate%%' AND lanname = 'plpgsql'
             AND (prosrc ~ ' pg_dist_') = %s
             -- It cannot see the columns of a query that is built at run time.
             AND (prosrc ~ 'RETURN QUERY EXECUTE'
                  AND c.message ~ 'maybe unmodified') IS NOT TRUE""",
        for_citus,
    )
    assert findings, "no function was checked"
    return [finding for finding in findings if finding[2]]
