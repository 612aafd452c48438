"""Hold a statement at a known point, so that tests of concurrency need no timing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg

from support.sql import value, wait_until

GATE = 4711


def install(db):
    """Make the view gated, a copy of docs whose scans wait in the middle while the gate is shut."""
    db.execute(f"""
        CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql STABLE AS $$ BEGIN
            PERFORM pg_advisory_lock_shared({GATE});
            RETURN pg_advisory_unlock_shared({GATE});
        END $$;
        CREATE FUNCTION pass_gate_after_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM public.pass_gate();
            RETURN NULL;
        END $$;
        CREATE VIEW gated AS
        SELECT * FROM docs WHERE CASE WHEN id IN (300, 302) THEN pass_gate() ELSE true END""")


def after_writes(db, table):
    """Make whoever has written to this table wait while the gate is shut."""
    db.execute(f"""CREATE TRIGGER gate AFTER INSERT OR UPDATE OR DELETE ON {table}
                   EXECUTE FUNCTION pass_gate_after_write()""")


def waiting(db):
    """How many sessions of this database wait for a lock."""
    query = """SELECT count(*) FROM pg_stat_activity
               WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0"""
    return value(db, query)


@contextmanager
def shut(db):
    db.execute(f"SELECT pg_advisory_lock({GATE})")
    try:
        yield
    finally:
        with suppress(psycopg.OperationalError):  # The test may have crashed the server.
            db.execute(f"SELECT pg_advisory_unlock({GATE})")


@contextmanager
def held(db, *jobs):
    """Start each (connection, statement), wait until all are blocked, and yield their futures.

    They go on when the block ends.
    """
    with ThreadPoolExecutor(len(jobs)) as pool, shut(db):
        futures = []
        for connection, statement in jobs:
            futures.append(pool.submit(connection.execute, statement))
            wait_until(lambda: waiting(db) == len(futures) or futures[-1].done())
            assert not futures[-1].done(), futures[-1].exception() or "it was not held"
        yield futures
