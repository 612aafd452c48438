"""A coordinator and two workers of Citus, where that is installed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from support import plpgsql
from support.citus import start_citus
from support.corpus import OPERATIONS, create_corpus, documents, run, selection, statement
from support.proxy import PORT, counting
from support.server import ROOT
from support.sql import column, fill, operate, rows, value, wait_until


@pytest.fixture(scope="module")
def nodes(server):
    with start_citus(server) as started:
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


@pytest.fixture
def traffic(cluster, nodes):
    """The sizes of all that passes between the coordinator and the workers, but not among those."""
    with counting(nodes[1]) as first, counting(nodes[2]) as second:
        cluster.execute(f"""INSERT INTO pg_dist_poolinfo
                            SELECT nodeid, 'port={PORT}' FROM pg_dist_node WHERE groupid > 0""")
        yield lambda: sum(first) + sum(second)
        cluster.execute("DELETE FROM pg_dist_poolinfo")


def is_beside(db, table, other="spread"):
    query = """SELECT count(*) = 2 AND count(DISTINCT colocationid) = 1 FROM pg_dist_partition
               WHERE logicalrelid IN (%s::regclass, %s::regclass)"""
    return value(db, query, table, other)


def work_tables(nodes):
    found = []
    for node in nodes:
        with node.connect(options="-c citus.show_shards_for_app_name_prefixes=*") as db:
            found += column(db, "SELECT relname FROM pg_class WHERE relname LIKE '%work\\_%'")
    return found


def command(db, *arguments):
    program = [sys.executable, "-m", "pg_curate", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    subprocess.run([*program, "--dsn", db.info.dsn], env=environment, check=True)


def test_plpgsql_check_finds_nothing(cluster):
    assert plpgsql.faults(cluster, for_citus=True) == []


def test_every_operation_equals_one_server(cluster, nodes):
    for label in OPERATIONS:
        assert run(cluster, label, "spread", f"{label}_a") == run(
            cluster, label, "docs", f"{label}_b"
        )
        assert is_beside(cluster, f"{label}_a_decisions")
        assert rows(cluster, f"SELECT * FROM curate.verify('{label}_a')") == [(0, 0, 0, [])]
        for marks in ("masks", "loss_weights", "copies"):
            query = f"SELECT * FROM curate.{marks}(%s) m ORDER BY m::text"
            assert rows(cluster, query, f"{label}_a") == rows(cluster, query, f"{label}_b")
        cluster.execute(f"SELECT curate.drop_selection('{label}_a')")
    assert work_tables(nodes) == []


def test_no_row_reaches_the_coordinator(cluster, traffic):
    def sent():
        before = traffic()
        with cluster.transaction(force_rollback=True):
            source = "spread"
            for label in ("filter", "dedup", "decontaminate"):
                cluster.execute(statement(label, source, label))
                cluster.execute(f"SELECT curate.verify('{label}'), count(*) FROM {label}")
                source = label
            cluster.execute("SELECT curate.refresh('decontaminate', only_new => true)")
            cluster.execute("SELECT curate.compare('decontaminate', 'target', 'topic')")
        return traffic() - before

    few = sent()
    cluster.execute("""INSERT INTO spread SELECT id + 1000 * n, text || ' w' || n, topic
                       FROM spread, generate_series(1, 50) n""")
    assert few > 0 and sent() - few < value(cluster, "SELECT count(*) FROM spread")


def test_a_chain_and_its_new_rows(cluster):
    digests = {}
    for table in ("spread", "docs"):
        source = table
        for label in ("filter", "classify", "redact", "dedup", "decontaminate", "passages"):
            cluster.execute(statement(label, source, f"{table}_{label}"))
            source = f"{table}_{label}"
        operate(cluster, "sample", source, f"{table}_drawn", keep=0.9)
        source = f"{table}_drawn"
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
    (tmp_path / "more.jsonl").write_text('{"id": 5000, "text": "w1 w2 w399", "topic": "art"}\n')
    for table in ("spread", "docs"):
        cluster.execute(f"ALTER TABLE {table} ADD meta jsonb")
        command(cluster, "load", table, tmp_path / "more.jsonl", "--column", "topic")
        operate(cluster, "dedup", table, f"{table}_once")
        operate(cluster, "sample", f"{table}_once", f"{table}_drawn", keep=1.5, max_copies=2)
        command(cluster, "export", f"{table}_drawn", tmp_path / f"{table}.jsonl")
    assert (tmp_path / "spread.jsonl").read_text() == (tmp_path / "docs.jsonl").read_text()
    assert "w1 w2 w399" in (tmp_path / "spread.jsonl").read_text()
    command(cluster, "report", "spread_drawn", tmp_path / "report.html")
    assert "spread_once" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "layout",
    [
        "CREATE TABLE other AS SELECT *, id % 7 AS part FROM docs;"
        " SELECT create_distributed_table('other', 'part')",
        "CREATE TABLE other AS TABLE docs; SELECT create_reference_table('other')",
        "CREATE VIEW other AS SELECT * FROM spread WHERE id > 0",
        "CREATE VIEW other AS SELECT s.id + 0 AS id, s.text, d.topic"
        " FROM spread s JOIN docs d USING (id)",
        "CREATE TABLE other (LIKE docs) PARTITION BY LIST (topic);"
        " CREATE TABLE art PARTITION OF other FOR VALUES IN ('art');"
        " CREATE TABLE rest PARTITION OF other DEFAULT;"
        " SELECT create_distributed_table('other', 'id'); INSERT INTO other TABLE docs",
    ],
    ids=["other column", "reference", "view", "join", "partitions"],
)
def test_other_layouts(cluster, layout):
    cluster.execute(layout)
    results = []
    for table in ("other", "docs"):
        source = table
        for label in ("filter", "dedup", "dedup_lines", "decontaminate", "passages"):
            last = run(cluster, label, source, f"{table}_{label}")
            source = f"{table}_{label}"
        cluster.execute(f"SELECT curate.refresh('{source}', only_new => true)")
        assert selection(cluster, source) == last[1]
        results.append(last)
    assert results[0] == results[1]


def test_names_and_replacing(cluster):
    for output in ("x" * 40, "pg_temp.passing"):
        for label in ("dedup", "dedup_lines", "sample", "filter"):
            assert run(cluster, label, "spread", output) == run(cluster, label)
    with pytest.raises(psycopg.errors.NameTooLong):
        run(cluster, "dedup", "spread", "x" * 41)


def test_a_role_that_only_reads_the_corpus(cluster, nodes):
    schema = value(cluster, "SELECT current_schema")
    cluster.execute("CREATE ROLE curator LOGIN")
    cluster.execute(f"GRANT USAGE, CREATE ON SCHEMA {schema} TO curator")
    cluster.execute("GRANT SELECT ON spread, docs, target, classifier TO curator")
    with nodes[0].connect(user="curator", options=f"-c search_path={schema}") as db:
        for label in ("filter", "dedup", "classify", "passages"):
            assert run(db, label, "spread", label) == run(db, label)
        cluster.execute("DELETE FROM spread WHERE id > 300")
        cluster.execute("SELECT curate.refresh('dedup')")
        assert value(db, "SELECT max(id) FROM dedup_decisions") == 300
        assert run(cluster, "sample", "spread", "dedup") == run(db, "sample", "spread", "dedup")

        for table in ("spread", "docs"):
            cluster.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
            cluster.execute(f"CREATE POLICY few ON {table} USING (id < 100)")
        assert run(db, "dedup", "spread", "secured") == run(db, "dedup", "docs", "here")
        assert value(db, "SELECT max(id) FROM secured_decisions") == 99


def test_workers_get_the_settings_of_a_rule(cluster):
    cluster.execute("ALTER TABLE spread ADD seen timestamptz DEFAULT '2020-01-01 23:00+00'")
    cluster.execute("SET TimeZone = 'Asia/Tokyo'")
    rules = '{"day": "seen::date <> \'2020-01-02\' OR text IS NULL"}'
    kept = operate(cluster, "filter", "spread", "dated", drop_if=rules).rows_out
    assert kept == value(cluster, "SELECT count(text) FROM docs")
    cluster.execute("SET TimeZone = 'UTC'")
    assert value(cluster, "SELECT rows_out FROM curate.refresh('dated')") == kept


def test_a_rule_reads_a_reference_table(cluster):
    cluster.execute("CREATE TABLE blocked AS SELECT 'art' AS name")
    rules = '{"listed": "EXISTS (SELECT FROM blocked WHERE name = topic)"}'
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="create_reference_table"):
        operate(cluster, "filter", "spread", "allowed", drop_if=rules)
    cluster.execute("SELECT create_reference_table('blocked')")
    there = operate(cluster, "filter", "spread", "allowed", drop_if=rules)
    assert there.digest == operate(cluster, "filter", "docs", "here", drop_if=rules).digest


def test_readers_wait_while_the_workers_commit(cluster, nodes):
    run(cluster, "dedup", "spread", "once")
    run(cluster, "sample", "once")
    with closing(psycopg.connect(cluster.info.dsn, autocommit=True)) as reader:
        reader.execute("SET lock_timeout = 50")
        for change in ("SELECT curate.refresh('chosen')", statement("dedup", "spread", "once")):
            with cluster.transaction():
                cluster.execute(change)
                assert value(reader, "SELECT count(*) FROM spread") == 600
                with pytest.raises(psycopg.errors.LockNotAvailable):
                    reader.execute("SELECT count(*) FROM once")


def test_decisions_follow_a_table_that_is_distributed_later(cluster):
    before = run(cluster, "dedup")[1]
    cluster.execute("SELECT create_distributed_table('docs', 'id')")
    cluster.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert is_beside(cluster, "chosen_decisions", "docs") and selection(cluster) == before

    cluster.execute("SELECT update_distributed_table_colocation('docs', 'none')")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="not distributed as"):
        cluster.execute("SELECT curate.refresh('chosen')")


def test_a_worker_that_dies_in_a_job_changes_nothing(cluster, nodes):
    before = run(cluster, "dedup", "spread")[1]
    slow = '{"slow": "pg_sleep(CASE WHEN text IS NULL THEN 0.1 END) IS NULL"}'
    sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor(1) as pool, closing(nodes[2].connect()) as worker:
        job = pool.submit(operate, cluster, "filter", "spread", "chosen", drop_if=slow)
        wait_until(lambda: job.done() or rows(worker, sleeping))
        nodes[2].ctl("-m", "immediate", "restart")
        with pytest.raises(psycopg.Error, match=str(nodes[2].folder)):
            job.result()
    assert selection(cluster) == before and work_tables(nodes) == []


def test_a_worker_that_is_down_changes_nothing(cluster, nodes):
    before = run(cluster, "passages", "spread")[1]
    cluster.execute("DELETE FROM target WHERE text < 'w1'")
    nodes[2].ctl("-m", "immediate", "stop")
    try:
        with pytest.raises(psycopg.Error, match=str(nodes[2].folder)):
            cluster.execute("SELECT curate.refresh('chosen')")
    finally:
        nodes[2].ctl("-w", "restart")
    assert selection(cluster) == before
