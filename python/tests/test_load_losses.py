"""pg-curate load-losses."""

import gzip
import json
import math
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg.types.range import Range

from pg_curate.loss_table import Start, starts_path

HASH = "335a6a10-0ee8-67df-480e-df3b36b1874a"
COLUMNS = "id, run, step, span, loss, tokens, text_hash"


def loss(id, **changes):
    fields = {"span": None, "loss": 1.5, "tokens": 4, "text_hash": HASH}
    return {"run": "r", "step": 10, "id": id, **fields, **changes}


@pytest.fixture(autouse=True)
def _loss_table(db):
    db.execute("CREATE TABLE docs AS SELECT 1::bigint AS id, 'a' AS text")
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_loads_each_column(command, write, table, name):
    records = [loss(1), loss(2, span=[3, 9], loss=0.1 + 0.2, tokens=None, text_hash=None)]
    path = write(name, records)
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), path)
    assert command("load-losses", "losses", path) == "loaded 2 rows from 1 file into losses\n"
    assert table("losses", COLUMNS) == [
        (1, "r", 10, None, 1.5, 4, UUID(HASH)),
        (2, "r", 10, Range(3, 9), 0.1 + 0.2, None, None),
    ]


@pytest.mark.parametrize(("kind", "key"), [("text", "007"), ("uuid", HASH), ("integer", 7)])
def test_other_keys(command, write, db, table, kind, key):
    db.execute(f"CREATE TABLE other (id {kind}, text text)")
    db.execute("SELECT curate.create_loss_table('other', '\"50%s\"')")
    command("load-losses", '"50%s"', write("a.jsonl", [loss(key)]))
    assert table("50%s", "id::text") == [(str(key),)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("loss", value) for value in (math.nan, math.inf, -0.5, None, "1,5", True)),
        *(("span", value) for value in ([5, 2], [-1, 2], [1], "12", [0, 2**31])),
        *(("step", None), ("step", 1.5), ("run", None), ("tokens", -1), ("text_hash", "abc")),
    ],
)
def test_a_bad_value_refuses_its_file_and_names_its_id(command, write, table, field, value):
    good = write("a.jsonl", [loss(1)])
    bad = write("b.jsonl", [loss(2), loss(31, **{field: value})])
    assert f'b.jsonl, line 2: "{field}" of id 31 is' in command.fails(
        "load-losses", "losses", good, bad
    )
    assert table("losses", "id") == [(1,)]


def test_a_file_may_be_loaded_again_as_it_grows(command, write, table):
    records = [loss(1), loss(1, step=20), loss(1, span=[0, 1]), loss(1, run="s"), loss(2)]
    command("load-losses", "losses", write("a.jsonl", records[:1]))
    said = command("load-losses", "losses", write("a.jsonl", records))
    assert said == "loaded 4 rows from 1 file into losses; skipped 1 already loaded\n"
    assert table("losses", "count(*)") == [(5,)]


def test_only_the_last_line_may_be_torn(command, write, table):
    whole = json.dumps(loss(1)) + "\n"
    torn = json.dumps(loss(2))[:40]
    assert "line 2: invalid JSON" in command.fails(
        "load-losses", "losses", write("a", f"{whole}{torn}\n{whole}")
    )
    cut = write("b.gz", gzip.compress(whole.encode())[:-4])
    assert "truncated" in command.fails("load-losses", "losses", cut)
    assert table("losses") == []
    assert "line 2: left out" in command("load-losses", "losses", write("c", whole + torn))
    assert "line 1: left out" in command("load-losses", "losses", write("d", torn[:3]))
    assert table("losses", "id") == [(1,)]


def test_needs_a_loss_table(command, write):
    path = write("a.jsonl", [loss(1)])
    assert "curate.create_loss_table" in command.fails("load-losses", "absent", path)
    assert 'docs has no column "run"' in command.fails("load-losses", "docs", path)


LOG = ["--run", "r", "--step", 7, "--id-field", "doc.key", "--loss-field", "nll"]


def test_takes_another_trainers_log(command, write, table):
    lines = [{"config": {"rate": 0.1}}, {"doc": {"key": 4}, "nll": 0.5, "n": 6, "step": 3}]
    path = write("log", lines)
    assert "--id-field" in command.fails("load-losses", "losses", path)
    assert "--run" in command.fails("load-losses", "losses", path, *LOG[2:])
    assert "--loss-field" in command.fails("load-losses", "losses", path, *LOG[:6])
    mean = [*LOG, "--loss-is", "mean"]
    assert "--tokens-field" in command.fails("load-losses", "losses", path, *mean)
    assert table("losses") == []

    said = command("load-losses", "losses", path, *mean, "--tokens-field", "n")
    assert "left out 1 record without an id" in said
    assert "--step took the place" in said
    assert table("losses", COLUMNS) == [(4, "r", 7, None, 3.0, 6, None)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Global_Step,IDX,NLL\n0,1,0.5\n0,2,1.5\n"),
        ("a.log", "global_step\tidx\tnll\n0\t1\t0.5\n0\t2\t1.5\n"),
        ("a.jsonl", [{"global_step": 0, "idx": [1, 2], "nll": [0.5, 1.5]}]),
        ("global_step=0/a.jsonl", [{"idx": 1, "nll": 0.5}, {"idx": 2, "nll": 1.5}]),
    ],
    ids=["csv", "tabs", "batches", "partitions"],
)
def test_shapes_of_logs(command, write, table, name, content):
    options = "--run r --step-field global_step --id-field idx --loss-field nll"
    command("load-losses", "losses", write(name, content), *options.split())
    assert table("losses", "id, step, loss") == [(1, 0, 0.5), (2, 0, 1.5)]


def test_a_loss_without_an_id_is_refused(command, write):
    path = write("a.jsonl", [loss(1), {"run": "r", "step": 1, "loss": 0.5}])
    assert 'line 2: no field "id"' in command.fails("load-losses", "losses", path)


def test_a_batch_needs_a_loss_for_each_id(command, write):
    path = write("a.jsonl", [{"run": "r", "step": 1, "id": [1, 2], "loss": 0.5}])
    assert '"loss" must have one value for each id' in command.fails("load-losses", "losses", path)


def test_many_files_of_one_step_are_compared_with_the_table_once(command, write, db, table):
    db.execute("""
        CREATE TABLE inserts ();
        CREATE FUNCTION count_insert() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO inserts DEFAULT VALUES; RETURN NULL; END';
        CREATE TRIGGER counted AFTER INSERT ON losses EXECUTE FUNCTION count_insert()""")
    for rank in range(40):
        write(f"logs/{rank}.jsonl", [loss(rank), loss(rank + 1)])
    assert "loaded 41 rows from 40 files" in command("load-losses", "losses", "logs")
    assert table("inserts", "count(*)") == [(1,)]


def test_the_model_of_a_run_comes_with_its_losses(command, write, db):
    path = write("a.jsonl", [loss(1)])
    start = Start("r", 10, "tiny", None, 5, "bytes", "0", {})
    starts_path(path).write_bytes(msgspec.json.encode(start))
    for _ in range(2):
        command("load-losses", "losses", path)
    assert db.execute("SELECT run, model FROM losses_runs").fetchall() == [("r", "tiny")]


def test_a_log_may_have_its_own_name_for_correct(command, write, db, table):
    db.execute("CREATE TABLE questions (id bigint PRIMARY KEY, text text)")
    db.execute("SELECT curate.create_loss_table('questions', 'answers')")
    log = write("a.jsonl", [{"run": "r", "step": 1, "id": 7, "loss": 1.5, "exact": True}])
    command("load-losses", "answers", log, "--correct-field", "exact")
    assert table("answers", "id, correct") == [(7, True)]
