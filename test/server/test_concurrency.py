"""Operations beside writers, readers and each other."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from support import gate
from support.corpus import OPERATIONS, run, selection, statement
from support.sql import rows, value

CHANGES = """DELETE FROM docs WHERE id % 7 = 0;
             UPDATE docs SET text = 'w9 w8 w7' WHERE id % 5 = 0;
             INSERT INTO docs SELECT id + 1000, text, topic FROM docs WHERE id % 3 = 0"""


@pytest.mark.parametrize("label", OPERATIONS)
def test_an_operation_sees_one_snapshot(corpus, connect, label):
    gate.install(corpus)
    summary, (decisions, _) = run(corpus, label, output="before")
    with gate.held(corpus, (connect(), statement(label, "gated"))) as (running,):
        corpus.execute(CHANGES)
        corpus.execute("UPDATE losses SET loss = id; DELETE FROM target WHERE text < 'w1'")
    assert running.result().fetchone()[1:] == summary
    assert selection(corpus)[0] == decisions


@pytest.mark.parametrize("label", OPERATIONS)
def test_readers_neither_wait_nor_see_half_a_selection(corpus, connect, label):
    gate.install(corpus)
    run(corpus, label)
    corpus.execute(CHANGES)
    old, new = selection(corpus), run(corpus, label, output="expected")[1]
    assert old != new
    gate.after_writes(corpus, "chosen_decisions")

    reader, writer = connect(options="-c lock_timeout=1"), connect(options="-c lock_timeout=60s")
    with reader.transaction():
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert selection(reader) == old
        with gate.held(corpus, (writer, "SELECT curate.refresh('chosen')")) as (running,):
            assert selection(connect(options="-c lock_timeout=1")) == old
        running.result()
        assert selection(reader) == old
    assert selection(reader) == new


@pytest.mark.parametrize("label", ["greedy_lines", "prune", "dedup"])
def test_overlapping_refreshes(corpus, connect, label):
    gate.install(corpus)
    run(corpus, label)
    corpus.execute(CHANGES)
    gate.after_writes(corpus, "chosen_decisions")
    jobs = [(connect(), "SELECT curate.refresh('chosen')") for _ in range(2)]
    with gate.held(corpus, *jobs) as running:
        corpus.execute("DELETE FROM docs WHERE id % 11 = 0")
    for each in running:
        each.result()

    # The second run waited, so it must have started from what the first one left.
    summary, expected = run(corpus, label, output="expected")
    assert selection(corpus) == expected
    recorded = (
        "SELECT summary ->> 'digest' FROM curate.selections WHERE output = 'chosen'::regclass"
    )
    assert value(corpus, recorded) == str(summary[-1])


def test_a_refresh_from_an_old_snapshot_leaves_no_mixture(corpus, connect):
    run(corpus, "sample")
    late = connect()
    with pytest.raises(psycopg.errors.SerializationFailure), late.transaction():
        late.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM docs")
        corpus.execute(CHANGES)
        expected = run(corpus, "sample")[1]
        late.execute("SELECT curate.refresh('chosen')")
    assert selection(corpus) == expected


def test_an_operation_is_part_of_the_transaction(corpus):
    with corpus.transaction(force_rollback=True):
        corpus.execute("DELETE FROM docs WHERE id > 10")
        assert run(corpus, "dedup")[0][0] == 10
    assert not rows(corpus, "SELECT FROM pg_class WHERE relname LIKE 'chosen%'")


@pytest.mark.parametrize(
    ("first", "second"), [("sample", "greedy_lines"), ("greedy_lines", "dedup")]
)
@pytest.mark.parametrize("read", ["TABLE chosen", "SELECT curate.masks('chosen')"])
def test_an_old_snapshot_cannot_read_a_redefined_output(corpus, connect, first, second, read):
    run(corpus, first)
    late = connect()
    with pytest.raises(psycopg.errors.SerializationFailure), late.transaction():
        late.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM docs")
        run(corpus, second)
        late.execute(read)
    assert selection(late) == selection(corpus)


@pytest.mark.parametrize(
    "change", ["ADD url text", "RENAME topic TO subject"], ids=["added", "renamed"]
)
@pytest.mark.parametrize("order", [("last", "first"), ("first", "last")])
def test_redefining_a_chain_cannot_deadlock_with_a_reader(corpus, connect, change, order):
    gate.install(corpus)
    run(corpus, "dedup", output="first")
    run(corpus, "decontaminate", "first", "last")
    corpus.execute(f"ALTER TABLE docs {change}")
    gate.after_writes(corpus, "first_decisions")
    reads = f"SELECT FROM {order[0]}; SELECT pass_gate(); SELECT FROM {order[1]}"
    # The reader comes while the refresh is between its steps, and then the other way round.
    jobs = [(connect(), "SELECT curate.refresh('last')"), (connect(), reads)]
    for turn in (jobs, jobs[::-1]):
        with gate.held(corpus, *turn) as running:
            pass
        for each in running:
            each.result()
        corpus.execute(f"ALTER TABLE docs ADD other{len(turn[0][1])} text")


def test_a_writer_waits_for_the_view_before_it_locks_the_decisions(corpus, connect):
    gate.install(corpus)
    expected = run(corpus, "greedy_lines", output="expected")[1]
    run(corpus, "dedup")
    # This locks the view alone, as a reader does just before it reaches the decisions.
    reads = """SELECT curate_internal.lock_views('{chosen}'); SELECT pass_gate();
               SELECT FROM chosen_decisions"""
    with gate.held(corpus, (connect(), reads), (connect(), statement("greedy_lines"))) as running:
        pass
    for each in running:
        each.result()
    assert selection(corpus) == expected


def test_every_read_is_one_whole_selection(corpus, connect):
    """Readers, a writer of the source, DDL, replaces and refreshes, all at once."""
    labels = ["dedup", "greedy_lines", "sample"]
    whole = [run(corpus, label, output="expected")[1][1] for label in labels]
    corpus.execute("CREATE TABLE pages AS TABLE docs")
    run(corpus, labels[0], "pages", "first")
    corpus.execute("SELECT curate.dedup('first', 'copied')")
    done = threading.Event()

    def write(seed):
        db, rng = connect(), random.Random(seed)
        for turn in range(8):
            db.execute(
                rng.choice(
                    [
                        statement(rng.choice(labels), "pages", "first"),
                        statement(rng.choice(labels), "pages", "first"),
                        "SELECT curate.refresh('copied')",
                        "SELECT curate.refresh('copied', only_new => true)",
                        f"ALTER TABLE pages ADD extra_{seed}_{turn} integer",
                        f"UPDATE pages SET text = text WHERE id % 5 = {seed}",
                    ]
                )
            )

    def read(level):
        db, seen = connect(), 0
        while not done.is_set():
            with suppress(psycopg.errors.SerializationFailure), db.transaction():
                db.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; SELECT pg_sleep(0.05)")
                later = dict(rows(db, "SELECT id, text FROM copied"))
                assert any(later.items() <= each.items() for each in whole)
                assert dict(rows(db, "SELECT id, text FROM first")) in whole
                seen += 1
        return seen

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read, level) for level in ("READ COMMITTED", "REPEATABLE READ")]
        try:
            list(pool.map(write, [1, 2]))
        finally:
            done.set()
        assert all(reader.result() for reader in readers)
