"""Operations beside writers, readers and each other."""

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
