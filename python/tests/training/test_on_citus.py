"""Training and counting tokens on a table that Citus distributes."""

from pathlib import Path

import pytest

from support.citus import start_citus
from support.sql import rows


@pytest.fixture
def dsn(server, monkeypatch):
    with start_citus(server) as nodes:
        for variable, value in nodes[0].environment().items():
            monkeypatch.setenv(variable, value)
        yield nodes[0].dsn()


def test_a_job_ends_with_the_model_of_one_server(marked_docs, cli, model_dir):
    db = marked_docs
    db.execute("CREATE TABLE spread (LIKE docs INCLUDING ALL)")
    db.execute("SELECT create_distributed_table('spread', 'id'); INSERT INTO spread TABLE docs")
    results = []
    for table in ("docs", "spread"):
        cli(f"tokens {table} --tokenizer {model_dir}")
        db.execute(f"SELECT curate.create_loss_table('{table}', '{table}_losses')")
        if table == "spread":
            db.execute("SELECT create_distributed_table('spread_losses', 'id')")
        cli(
            f"train {table} --losses {table}_losses --prune focus --batch-size 4 --lr 0.02"
            f" --steps 12 --rounds 2 --save {table} --output {table}_cut"
        )
        query = f"SELECT * FROM curate.loss_weights('{table}_cut_r2') ORDER BY 1, 2"
        counts = rows(db, f"SELECT id, tokens FROM {table} ORDER BY 1")
        (model,) = Path(table).glob("model.safetensors")
        results.append((rows(db, query), counts, model.read_bytes()))
    assert all(results[0]) and results[0] == results[1]
