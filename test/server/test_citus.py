"""A coordinator and two workers of Citus, where that is installed."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing

import psycopg
import pytest

from support.corpus import OPERATIONS, create_corpus, documents, run, selection, statement
from support.server import ROOT, Server
from support.sql import available, column, fill, operate, rows


@pytest.fixture(scope="module")
def nodes(server):
    with server.connect() as db:
        if not available(db, "citus"):
            pytest.skip("Citus is not installed")
    with ExitStack() as stack:
        started = []
        for _ in range(3):
            started.append(Server("shared_preload_libraries = citus", "citus.shard_count = 4"))
            stack.callback(started[-1].remove)
            with started[-1].connect() as db:
                db.execute("CREATE EXTENSION citus")
        with started[0].connect() as db:
            db.execute("SELECT citus_set_coordinator_host(%s, 5432)", [str(started[0].folder)])
            for worker in started[1:]:
                db.execute("SELECT citus_add_node(%s, 5432)", [str(worker.folder)])
            db.execute("CREATE EXTENSION pg_curate")
        yield started


@pytest.fixture
def cluster(nodes, request):
    """The usual tables in a schema of their own, and the rows of docs in the distributed spread."""
    schema = f"test_{abs(hash(request.node.name))}"
    with closing(nodes[0].connect(options=f"-c search_path={schema}")) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        create_corpus(db)
        db.execute("CREATE TABLE spread (LIKE docs, PRIMARY KEY (id))")
        db.execute("SELECT create_distributed_table('spread', 'id')")
        db.execute("INSERT INTO spread TABLE docs")
        yield db


def test_every_operation_equals_one_server(cluster):
    for label in OPERATIONS:
        assert run(cluster, label, "spread", f"{label}_a") == run(
            cluster, label, "docs", f"{label}_b"
        )
        assert rows(cluster, f"SELECT * FROM curate.verify('{label}_a')") == [(0, 0, 0, [])]


def test_a_chain_and_its_new_rows(cluster):
    digests = {}
    for table in ("spread", "docs"):
        source = table
        for label in ("filter", "classify", "redact", "dedup", "decontaminate", "passages"):
            cluster.execute(statement(label, source, f"{table}_{label}"))
            source = f"{table}_{label}"
        operate(cluster, "sample", source, f"{table}_last", keep=0.5, only_where="topic <> 'art'")
        fill(cluster, table, [(key + 1000, text, topic) for key, text, topic in documents(90)])
        cluster.execute(f"DELETE FROM {table} WHERE id % 11 = 0")
        refresh = f"SELECT digest FROM curate.refresh('{table}_last', %s)"
        digests[table] = [column(cluster, refresh, only_new) for only_new in (True, False)]
    assert digests["spread"] == digests["docs"]
    assert selection(cluster, "spread_last") == selection(cluster, "docs_last")


def test_distributed_losses_and_targets(cluster):
    labels = ["prune", "decontaminate", "passages"]
    cluster.execute("CREATE INDEX ON losses (id); ALTER TABLE losses ADD step bigint DEFAULT 1")
    expected = [run(cluster, label, "docs", label) for label in labels]
    cluster.execute("SELECT create_distributed_table('losses', 'id')")
    cluster.execute("SELECT create_reference_table('target')")
    for table in ("spread", "docs"):
        assert [run(cluster, label, table, f"{table}_{label}") for label in labels] == expected


def test_the_measures(cluster):
    for query in (
        "SELECT * FROM curate.compare('{}', 'target', group_by => 'topic')",
        "SELECT curate.unigram_agg(text)::text FROM {}",
        "SELECT curate.uce_agg(text, (SELECT curate.unigram_agg(text) FROM target)) FROM {}",
    ):
        assert rows(cluster, query.format("spread")) == rows(cluster, query.format("docs"))


def test_load_export_and_report(cluster, tmp_path):
    def command(*arguments):
        program = [sys.executable, "-m", "pg_curate", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        subprocess.run([*program, "--dsn", cluster.info.dsn], env=environment, check=True)

    (tmp_path / "more.jsonl").write_text('{"id": 5000, "text": "w1 w2 w399", "topic": "art"}\n')
    for table in ("spread", "docs"):
        cluster.execute(f"ALTER TABLE {table} ADD meta jsonb")
        command("load", table, tmp_path / "more.jsonl", "--column", "topic")
        operate(cluster, "dedup", table, f"{table}_once")
        operate(cluster, "sample", f"{table}_once", f"{table}_drawn", keep=1.5, max_copies=2)
        command("export", f"{table}_drawn", tmp_path / f"{table}.jsonl")
    assert (tmp_path / "spread.jsonl").read_text() == (tmp_path / "docs.jsonl").read_text()
    assert "w1 w2 w399" in (tmp_path / "spread.jsonl").read_text()
    command("report", "spread_drawn", tmp_path / "report.html")
    assert "spread_once" in (tmp_path / "report.html").read_text()


def test_a_worker_that_is_down_changes_nothing(cluster, nodes):
    before = run(cluster, "passages", "spread")[1]
    cluster.execute("DELETE FROM target WHERE text < 'w1'")
    nodes[2].ctl("-m", "immediate", "stop")
    try:
        with pytest.raises(
            psycopg.Error, match=f"connection to the remote node .*{nodes[2].folder}"
        ):
            cluster.execute("SELECT curate.refresh('chosen')")
    finally:
        nodes[2].ctl("-w", "restart")
    assert selection(cluster) == before
