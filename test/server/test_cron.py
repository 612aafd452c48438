"""Scheduled curation with pg_cron, as a role that is no superuser."""

import pytest

from support import gate
from support.corpus import create_corpus, run, selection
from support.cron import start_with_cron
from support.sql import operate, rows, wait_until

REFRESH = "SELECT curate.refresh('training')"


@pytest.fixture
def cron(server, start_server):
    """A server on which the role curator has a chain of operations over a table that has grown."""
    started = start_with_cron(server, start_server, "max_prepared_transactions = 1")
    with started.connect() as admin:
        admin.execute("""CREATE ROLE curator LOGIN; ALTER DATABASE postgres OWNER TO curator;
                         CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO curator""")
    with started.connect(user="curator") as db:
        db.execute("CREATE EXTENSION pg_curate")
        create_corpus(db)
        gate.install(db)
        build_chain(db, "training")
        db.execute("""
            INSERT INTO docs SELECT n, 'w0 w1 w2 w' || n FROM generate_series(1000, 1050) n;
            INSERT INTO losses SELECT n, n % 7 FROM generate_series(1000, 1050) n""")
    return started


def build_chain(db, output):
    run(db, "dedup", "docs", f"{output}_once")
    run(db, "greedy_lines", f"{output}_once", f"{output}_useful")
    operate(db, "prune", f"{output}_useful", "losses", output, quantile=0.8)
    return selection(db, output)


def start_jobs(cron, count):
    """Have pg_cron refresh now. A job for @reboot spares the wait for the next full minute."""
    with cron.connect(user="curator") as db:
        for number in range(count):
            db.execute("SELECT cron.schedule(%s, '@reboot', %s)", [f"job {number}", REFRESH])
    cron.ctl("-w", "-m", "fast", "restart")


def finished_runs(db):
    query = """SELECT username, status, return_message FROM cron.job_run_details
               WHERE end_time IS NOT NULL"""
    return rows(db, query)


def test_overlapping_runs_beside_a_reader(cron):
    with cron.connect(user="curator") as db:
        old, new = selection(db, "training"), build_chain(db, "expected")
        assert old != new
        gate.after_writes(db, "training_decisions")
        # A prepared transaction keeps the gate shut across the restart.
        db.execute(f"BEGIN; SELECT pg_advisory_xact_lock({gate.GATE}); PREPARE TRANSACTION 'gate'")
    start_jobs(cron, 2)

    with cron.connect(user="curator", options="-c lock_timeout=1") as reader:
        wait_until(lambda: gate.waiting(reader) == 2 or finished_runs(reader))
        assert not finished_runs(reader)
        assert selection(reader, "training") == old
        reader.execute("COMMIT PREPARED 'gate'")
        while len(finished_runs(reader)) < 2:
            assert dict(rows(reader, "SELECT id, text FROM training")) in (old[1], new[1])
        assert [each[:2] for each in finished_runs(reader)] == [("curator", "succeeded")] * 2
        assert selection(reader, "training") == new


def test_a_failed_run_leaves_the_last_selection_and_its_reason(cron):
    with cron.connect(user="curator") as db:
        old = [selection(db, output) for output in ("training", "training_once")]
        db.execute("UPDATE losses SET loss = 'NaN' WHERE id % 2 = 0")
    start_jobs(cron, 1)

    with cron.connect(user="curator") as db:
        ((_, status, message),) = wait_until(lambda: finished_runs(db))
        assert status == "failed" and "NaN" in message
        assert [selection(db, output) for output in ("training", "training_once")] == old
