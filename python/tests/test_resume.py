"""However often a load runs, and however it ends, each row arrives once."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

from pg_curate.loading import jobs


@pytest.fixture
def shards(write):
    return [write(f"in/{n}.jsonl", [{"text": f"{n}.{m}"} for m in range(n + 3)]) for n in range(4)]


NUMBERED = list(enumerate((f"{n}.{m}" for n in range(4) for m in range(n + 3)), 1))


def wait_until(db, query):
    deadline = time.monotonic() + 60
    while not db.execute(query).fetchone()[0]:
        assert time.monotonic() < deadline, query
        time.sleep(0.02)


def test_a_second_run_adds_only_new_files(command, shards, table):
    command("load", "docs", *shards[:2])
    os.utime(shards[0], (0, 0))
    assert "from 2 files into docs; skipped 2 files" in command("load", "docs", "in")
    os.rename("in", "moved")
    assert "loaded 0 rows" in command("load", "docs", "moved")
    assert table(columns="id, text") == NUMBERED


def test_equal_files_given_together_both_load(command, write, table):
    files = write("a.txt", "same"), write("b.txt", "same")
    command("load", "docs", *files)
    command("load", "docs", *files)
    assert table(columns="id, text") == [(1, "same"), (2, "same")]


def test_a_changed_file_is_refused(command, write, db, table):
    command("load", "docs", write("a.txt", "one\n"))
    assert "a.txt has changed" in command.fails("load", "docs", write("a.txt", "two\nthree\n"))
    db.execute("DELETE FROM docs_loads")
    command("load", "docs", "a.txt")
    assert table(columns="count(*)") == [(3,)]


@pytest.mark.parametrize("statement", ["DROP TABLE docs", "TRUNCATE docs"])
def test_an_emptied_table_starts_again(command, shards, db, table, statement):
    command("load", "docs", "in")
    db.execute(statement)
    command("load", "docs", "in")
    assert table(columns="id, text") == NUMBERED


def test_starts_again_under_a_publication(command, write, db, table):
    path = write("a.jsonl", '{"text": "a"}\nbad\n')
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    command("load", "docs", path, "--skip-bad")
    db.execute("DELETE FROM docs_rejects")
    # As earlier releases made it.
    db.execute("ALTER TABLE docs_rejects REPLICA IDENTITY DEFAULT")
    db.execute("TRUNCATE docs")
    command("load", "docs", path, "--skip-bad")
    assert [len(table(name)) for name in ("docs", "docs_loads", "docs_rejects")] == [1, 1, 1]


def test_never_takes_over_a_table_of_the_users(command, shards, db, table):
    db.execute("CREATE TABLE docs_loads AS SELECT 1")
    assert "needs the name docs_loads" in command.fails("load", "docs", "in")
    assert (table(), table("docs_loads")) == (None, [(1,)])


def test_jobs_number_rows_as_one_job_does(command, shards, write, table):
    named = write("named.jsonl", [{"id": 100, "text": "named"}])
    files = [*shards[:2], named, *shards[2:]]
    command("load", "one", *files)
    command("load", "two", *files, "--jobs", 2)
    assert table("two") == table("one")
    assert table("two")[-1][0] == 111


def test_jobs_name_an_id_that_two_files_share(command, write, table):
    records = [{"id": n, "text": ""} for n in range(20_000)]
    files = write("a.jsonl", records), write("b.jsonl", records[::-1])
    assert "repeats" in command.fails("load", "docs", *files, "--jobs", 2)
    assert table(columns="count(*)") == [(20_000,)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_goes_on_after_a_kill(command, shards, dsn, db, table, jobs):
    db.execute("CREATE TABLE docs (id bigint PRIMARY KEY, text text UNIQUE)")
    with psycopg.connect(dsn) as blocker:
        # This uncommitted row stops the load in the middle of its third file.
        blocker.execute("INSERT INTO docs VALUES (-1, '2.3')")
        process = command.start("load", "docs", "in", "--jobs", jobs)
        wait_until(db, "SELECT count(*) FROM pg_locks WHERE NOT granted")
        wait_until(db, "SELECT count(*) >= 7 FROM docs")
        process.kill()
        process.wait()
        blocker.rollback()
    assert ("2.0",) not in table(columns="text")
    command("load", "docs", "in", "--jobs", jobs)
    assert table(columns="text") == [(text,) for _, text in NUMBERED]


def test_a_lock_on_the_table_does_not_stall_jobs(command, shards, dsn, db, table):
    db.execute("CREATE TABLE docs (id bigint PRIMARY KEY, text text UNIQUE)")
    with psycopg.connect(dsn) as blocker:
        blocker.execute("INSERT INTO docs VALUES (-1, '0.0')")
        process = command.start("load", "docs", "in", "--jobs", 2)
        wait_until(db, "SELECT count(*) FROM pg_locks WHERE NOT granted")
        held = db.execute("""SELECT count(*) FROM pg_locks turn JOIN pg_locks other USING (pid)
                             WHERE turn.locktype = 'advisory'
                               AND other.relation IN ('docs'::regclass, 'docs_loads'::regclass)""")
        blocker.rollback()
    assert (held.fetchone(), process.wait()) == ((0,), 0)


def test_two_loads_at_once(command, shards, table):
    processes = [command.start("load", "docs", "in") for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert table(columns="id, text") == NUMBERED


def test_says_when_loaded_files_had_other_options(command, write, table):
    file = write("a.jsonl", [{"text": "short", "body": "long"}])
    command("load", "docs", file)
    assert "other options" not in command("load", "docs", file, "--jobs", 2)
    assert "other options (--text-field)" in command("load", "docs", file, "--text-field", "body")
    assert table(columns="text") == [("short",)]


def test_a_load_sees_what_another_did_between_its_files(command, shards, db, table, monkeypatch):
    db.execute("CREATE TABLE docs (id text PRIMARY KEY, text text)")
    turn, turns = jobs.turn, []

    def interleaved(conn, name):
        turns.append(name)
        if len(turns) == 2:
            assert command.start("load", "docs", *shards[1:3]).wait() == 0
        return turn(conn, name)

    monkeypatch.setattr(jobs, "turn", interleaved)
    assert "from 2 files into docs; skipped 2 files" in command("load", "docs", "in")
    assert table(columns="id::integer, text") == NUMBERED


def interrupt_while_workers_start(command, handler):
    """Return the exit status and the messages. A shell ignores SIGINT in its background jobs."""
    process = command.start(
        *("load", "docs", "in", "--jobs", 2),
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, handler),
    )
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    if not children.exists():
        process.communicate()
        pytest.skip("needs /proc to see the workers")
    # The first child is multiprocessing's resource tracker.
    while len(children.read_text().split()) < 3:
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.1)
    os.killpg(process.pid, signal.SIGINT)
    while handler == signal.SIG_IGN and process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.02)
    said = process.communicate()[1]
    return process.returncode, said


def test_ctrl_c_while_workers_start(command, shards):
    assert interrupt_while_workers_start(command, signal.SIG_DFL) == (
        130,
        b"pg-curate: interrupted\n",
    )


def test_a_background_job_ignores_ctrl_c(command, shards, table):
    assert interrupt_while_workers_start(command, signal.SIG_IGN) == (0, b"")
    assert table(columns="id, text") == NUMBERED
