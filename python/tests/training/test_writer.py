"""Recording losses."""

import copy
import json
import math
import os
import shlex
import signal
import threading
import time
import tracemalloc
from uuid import UUID

import numpy as np
import psycopg
import pyarrow.parquet as pq
import pytest
import torch

from pg_curate import CurateError, LossWriter
from pg_curate.training import recorder, sinks
from pg_curate.training import writer as writer_module

HASH = UUID(int=2**100 + 7)


def stored(db):
    return db.execute("SELECT step, id, loss FROM losses ORDER BY 1, 2").fetchall()


@pytest.mark.parametrize("destination", ['"L %s"', "l.jsonl", "l.parquet"])
@pytest.mark.parametrize(
    ("kind", "key"), [("bigint", 2**40), ("integer", -3), ("text", "a\t'é"), ("uuid", HASH)]
)
def test_every_column_arrives(db, cli, destination, kind, key):
    db.execute(f"CREATE TABLE c (id {kind} PRIMARY KEY, text text)")
    db.execute("""SELECT curate.create_loss_table('c', '"L %s"')""")
    with LossWriter(destination, "it's") as writer:
        hashes, spans = [HASH.bytes, str(HASH)], [None, (2, 9)]
        writer.write(5, [key, key], [0.1, 2.0], [3, 4], hashes, spans, torch.tensor([True, False]))
        writer.write(np.int64(6), [key], np.array([0.5], dtype=np.float32))
    if "." in destination:
        cli(f"""load-losses '"L %s"' {destination}""")
    query = """
        SELECT run, step, id, span::text, loss, tokens, text_hash, correct
        FROM "L %s" ORDER BY 2, 5"""
    assert db.execute(query).fetchall() == [
        ("it's", 5, key, None, 0.1, 3, HASH, True),
        ("it's", 5, key, "[2,9)", 2.0, 4, HASH, False),
        ("it's", 6, key, None, 0.5, None, None, None),
    ]


def test_a_locked_table_does_not_hold_up_training(docs, dsn):
    buffer = torch.zeros(1)
    with LossWriter("losses", "r") as writer, psycopg.connect(dsn) as locker:
        locker.execute("LOCK losses")
        release = threading.Timer(30, locker.commit)
        release.start()
        for step in range(50):
            writer.write(step, torch.tensor([1]), buffer.fill_(step))
        waiting = "SELECT query FROM pg_stat_activity WHERE wait_event = 'relation'"
        while release.is_alive() and not (queries := docs.execute(waiting).fetchall()):
            time.sleep(0.01)
        assert release.is_alive()
        release.cancel()
    assert "FORMAT binary" in queries[0][0]
    assert stored(docs) == [(step, 1, step) for step in range(50)]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -1.0])
def test_a_bad_loss_is_refused_with_its_id_and_the_rest_kept(docs, bad):
    with (
        pytest.raises(CurateError, match="for id 2 at step 0"),
        LossWriter("losses", "r") as writer,
    ):
        writer.write(0, [1, 2, 3], torch.tensor([1, bad, 3]))
        writer.write(1, [2], [4.0])
    assert stored(docs) == [(0, 1, 1), (0, 3, 3), (1, 2, 4)]


def test_a_row_scored_twice_in_a_step_is_written_once(docs):
    with LossWriter("losses", "r") as writer:
        writer.write(0, [1, 2, 1], [1.0, 2.0, 1.0])
        writer.flush()
        writer.write(0, [2], [2.0])
        writer.write(1, [2], [3.0])
    assert stored(docs) == [(0, 1, 1), (0, 2, 2), (1, 2, 3)]


@pytest.mark.parametrize("losses", [torch.tensor(1.5), torch.ones(2, 3), [1.5], 1.5])
def test_a_batchs_mean_or_its_token_losses_are_refused(losses):
    with LossWriter("l.jsonl", "r") as writer, pytest.raises(CurateError, match="one "):
        writer.write(0, [1, 2], losses)


def test_losses_outlive_the_server(start_server, make_docs, cli, caplog, monkeypatch):
    monkeypatch.setattr(writer_module, "_RETRY_SECONDS", 0)
    server = start_server()
    name = server.create_database()
    make_docs(server.connect(name)).close()
    with LossWriter("losses", "r", dsn=server.dsn(name)) as writer:
        for step, action in enumerate([("-m", "fast", "stop"), ("-w", "start"), None]):
            writer.write(step, [1], [1.0])
            writer.flush()
            if action:
                server.ctl(*action)
    with server.connect(name) as db:
        assert [step for step, _, _ in stored(db)] == [0, 2]
        cli(caplog.text.split("with: pg-curate ")[1] + " --dsn " + shlex.quote(server.dsn(name)))
        assert [step for step, _, _ in stored(db)] == [0, 1, 2]


def test_losses_that_the_table_rejects_are_kept(docs, caplog):
    with LossWriter("losses", "r") as writer:
        writer.write(0, ["not a number"], [1.0])
    assert json.loads(writer.unsent.read_text())["id"] == "not a number"
    assert "not a number" in caplog.text


@pytest.mark.parametrize("name", ["l.jsonl", "l.parquet"])
def test_a_file_is_added_to_and_rewound(tmp_path, name):
    for run in "ab":
        with LossWriter(name, run) as writer:
            for step in range(3):
                writer.write(step, [1], [1.0])
    with LossWriter(name, "a") as writer:
        assert writer.next_step() == 3
        writer.rewind(1)
    path = tmp_path / name
    rows = map(json.loads, path.read_text().splitlines()) if "json" in name else None
    found = [(row["run"], row["step"]) for row in rows or pq.read_table(path).to_pylist()]
    assert found == [("a", 0), ("b", 0), ("b", 1), ("b", 2)]
    assert list(tmp_path.iterdir()) == [path]


def test_a_torn_line_is_cut_off(tmp_path):
    path = tmp_path / "l.jsonl"
    path.write_text('{"run": "r", "step": 0}\n{"run": "r", "st')
    with LossWriter(path, "r") as writer:
        writer.write(1, [1], [1.0])
    assert [json.loads(line)["step"] for line in path.read_text().splitlines()] == [0, 1]


def test_a_file_of_something_else_is_left_alone(docs_file):
    before = docs_file.read_bytes()
    with pytest.raises(CurateError, match="not a file of losses"):
        LossWriter(docs_file, "r")
    assert docs_file.read_bytes() == before


def backends(db):
    query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pg-curate' AND datname = %s"
    return [pid for (pid,) in db.execute(query, [db.info.dbname])]


def test_an_idle_timeout_costs_nothing(docs, dsn):
    with LossWriter("losses", "r", dsn=f"{dsn} options=-cidle_session_timeout=500") as writer:
        for step in range(2):
            assert writer.next_step() == step
            while backends(docs):
                time.sleep(0.02)
            writer.write(step, [1], [1.0])
            writer.flush()
            while backends(docs):
                time.sleep(0.02)
    assert writer.unsent is None
    assert stored(docs) == [(0, 1, 1), (1, 1, 1)]


def test_a_backend_that_hangs_is_given_up_on(docs, monkeypatch, caplog):
    with LossWriter("losses", "r") as writer:
        writer.next_step()
        while len(pids := backends(docs)) > 1:
            time.sleep(0.02)
        monkeypatch.setattr(sinks, "_DEADLINE_SECONDS", 0.2)
        os.kill(pids[0], signal.SIGSTOP)
        try:
            writer.write(0, [1], [1.5])
            writer.flush()
        finally:
            os.kill(pids[0], signal.SIGCONT)
    assert json.loads(writer.unsent.read_text())["loss"] == 1.5
    assert "no answer in 0.2 seconds" in caplog.text


def test_a_role_under_row_security_that_can_create_nothing(docs, server, model, tokenizer, caplog):
    role = f"writer_{docs.info.dbname}"
    docs.execute(f"""
        CREATE ROLE {role} LOGIN; GRANT SELECT, INSERT ON losses TO {role};
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        ALTER TABLE losses ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON losses USING (run = '100%s')""")
    with LossWriter("losses", "100%s", dsn=server.dsn(docs.info.dbname, role)) as writer:
        step = writer.begin(model, tokenizer)
        writer.write(step, [1, 2], [0.1, 2.0], [3, 4], [HASH.bytes, None], [(2, 9), None])
    assert docs.execute(
        "SELECT id, span::text, loss, tokens, text_hash FROM losses"
    ).fetchall() == [
        (1, "[2,9)", 0.1, 3, HASH),
        (2, None, 2.0, 4, None),
    ]
    assert "cannot record the model" in caplog.text


def test_a_role_that_cannot_add_a_column_goes_on_writing(docs, server, cli, caplog):
    role = f"adder_{docs.info.dbname}"
    docs.execute(f"""
        CREATE ROLE {role} LOGIN; GRANT SELECT, INSERT ON losses TO {role};
        ALTER TABLE losses DROP correct CASCADE""")
    dsn = server.dsn(docs.info.dbname, role)
    for step, losses in enumerate(["losses", "l.jsonl"]):
        with LossWriter(losses, "r", dsn=dsn) as writer:
            writer.write(step, [1], [1.0], correct=[True])
    cli(f"load-losses losses l.jsonl --dsn {shlex.quote(dsn)}")
    assert stored(docs) == [(0, 1, 1), (1, 1, 1)]
    assert "ADD COLUMN IF NOT EXISTS correct" in caplog.text


def test_a_parquet_file_without_right_answers_is_added_to():
    with LossWriter("l.parquet", "r") as writer:
        writer.write(0, [1], [1.0])
    pq.write_table(pq.read_table("l.parquet").drop_columns("correct"), "l.parquet")
    with LossWriter("l.parquet", "r") as writer:
        writer.write(1, [1], [1.0], correct=[True])
    assert pq.read_table("l.parquet")["correct"].to_pylist() == [None, True]


def test_smallint_keys(docs):
    docs.execute("CREATE TABLE small (LIKE losses); ALTER TABLE small ALTER id TYPE smallint")
    with LossWriter("small", "r") as writer:
        writer.write(0, [-7], [1.0])
    assert docs.execute("SELECT id FROM small").fetchall() == [(-7,)]


def test_memory_does_not_grow_with_a_steps_losses(monkeypatch):
    monkeypatch.setattr(recorder, "_REMEMBERED", 500)
    held = []
    with LossWriter("l.jsonl", "r") as writer:
        tracemalloc.start()
        for first in range(0, 20_000, 1000):
            writer.write(0, range(first, first + 1000), [1.0] * 1000, spans=[(0, 5)] * 1000)
            writer.flush()
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[-1] - held[4] < 15_000 * 10


@pytest.mark.parametrize("losses", ["losses", "l.jsonl"])
def test_two_models_cannot_share_a_step(docs, model, tokenizer, losses, caplog):
    with LossWriter(losses, "r") as writer:
        writer.write(writer.begin(model, tokenizer), [1], [1.0])
        assert writer.begin(model.bfloat16(), tokenizer, 0) == 0
        torch.nn.init.zeros_(model.transformer.ln_f.weight)
        with pytest.raises(CurateError, match=r'step 0 of run "r" has the losses of another model'):
            writer.begin(model, tokenizer, 0)
        other = copy.deepcopy(tokenizer)
        other.add_tokens(["<new>"])
        assert writer.begin(model, other) == 1
        assert "from another tokenizer" in caplog.text
        writer.rewind(0)
        assert writer.begin(model, other) == 0
        assert [start.first_step for start in writer._sink.starts("r")] == [0]
