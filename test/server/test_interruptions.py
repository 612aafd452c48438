"""A failure, a cancel, a killed backend or a crash loses nothing and leaves nothing."""

import os
import signal
from contextlib import closing

import psycopg
import pytest

from support import gate
from support.corpus import OPERATIONS, create_corpus, run, selection, statement
from support.sql import messages, operate, rows, wait_until


def state(db):
    """All that an operation could leave behind, or lose."""
    relations = "SELECT oid, relname FROM pg_class ORDER BY 1"
    settings = "SELECT name, setting FROM pg_settings WHERE source <> 'default' ORDER BY 1"
    records = "SELECT s::text FROM curate.selections s ORDER BY 1"
    return [rows(db, query) for query in (relations, settings, records)], selection(db)


def prepare(db, label):
    """Make an output that is out of date, and return a statement for each point of interruption."""
    run(db, label)
    db.execute("DELETE FROM docs WHERE id % 7 = 0")
    gate.after_writes(db, "chosen_decisions")
    return {"reading": statement(label, "gated", "another"), "writing": statement(label)}


@pytest.mark.parametrize("label", OPERATIONS)
def test_cancel_and_terminate(corpus, connect, label):
    gate.install(corpus)
    statements = prepare(corpus, label)
    before = state(corpus)
    victim = connect()
    for interrupted in statements.values():
        with gate.held(corpus, (victim, interrupted)) as (running,):
            victim.cancel()
            assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        assert state(victim) == before
        assert not rows(corpus, "SELECT FROM pg_locks WHERE pid = %s", victim.info.backend_pid)

    with gate.held(corpus, (victim, statements["writing"])) as (running,):
        corpus.execute("SELECT pg_terminate_backend(%s)", [victim.info.backend_pid])
        assert isinstance(running.exception(), psycopg.OperationalError)
    assert state(corpus) == before
    assert run(corpus, label) == run(corpus, label, output="expected")


@pytest.mark.parametrize("label", OPERATIONS)
def test_a_session_goes_on_after_a_failure(corpus, label):
    expected = run(corpus, label)
    corpus.execute("""CREATE VIEW failing AS SELECT * FROM docs WHERE 1 / (id - 300) < 9;
                      CREATE VIEW repeated AS TABLE docs UNION ALL SELECT 5, 'w1', 'art'""")
    before = state(corpus)
    for source, error in [
        ("failing", psycopg.errors.DivisionByZero),
        ("repeated", psycopg.errors.UniqueViolation),
    ]:
        for output in ("chosen", "another"):
            with pytest.raises(error):
                run(corpus, label, source, output)
            assert state(corpus) == before
    assert run(corpus, label) == expected


def test_crashes(start_server):
    server = start_server("restart_after_crash = off")
    for number, label in enumerate(["greedy_lines", "prune", "decontaminate", "dedup", "sample"]):
        name = server.create_database()
        with server.connect(name) as db:
            create_corpus(db)
            gate.install(db)
            statements = prepare(db, label)
            before = state(db)
        with closing(server.connect(name)) as db, closing(server.connect(name)) as reader:
            writer = server.connect(name)
            jobs = [(reader, statements["reading"]), (writer, statements["writing"])]
            with closing(writer), gate.held(db, *jobs) as running:
                if number % 2:
                    server.ctl("-m", "immediate", "stop")
                else:
                    os.kill(writer.info.backend_pid, signal.SIGKILL)
                assert all(isinstance(r.exception(), psycopg.OperationalError) for r in running)
        wait_until(lambda: not (server.folder / "data/postmaster.pid").exists())
        server.ctl("-w", "start")
        with server.connect(name) as db:
            assert state(db) == before
            assert run(db, label) == run(db, label, output="expected")


def test_a_long_operation_reports_each_pass(corpus):
    def reports(rounds):
        with messages(corpus) as received:
            corpus.execute("SET client_min_messages = debug1")
            operate(
                corpus,
                "uce_filter",
                "docs",
                "target",
                "chosen",
                keep=0.2,
                unit="line",
                rounds=rounds,
            )
        return [message for message in received if "pass" in message]

    assert len(reports(6)) >= len(reports(2)) + 4
