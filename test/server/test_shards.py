"""A coordinator whose partitions lie on two shard servers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from support import effects, gate, proxy
from support.corpus import OPERATIONS, documents, run, selection, statement
from support.data import records
from support.server import Server
from support.sql import column, create, fill, messages, operate, rows, value, wait_until

COLUMNS = "id bigint, text text, topic text"
RANGES = [(-100_000, 301), (301, 100_000)]


@pytest.fixture(scope="module")
def shard_servers():
    with ExitStack() as stack:
        servers = []
        for _ in RANGES:
            servers.append(Server())
            stack.callback(servers[-1].remove)
        yield servers


@pytest.fixture
def shards(corpus, shard_servers):
    """Connections to the shards, which hold the rows of docs for the partitioned table sharded."""
    corpus.execute(f"""CREATE EXTENSION postgres_fdw;
                       CREATE TABLE sharded ({COLUMNS}) PARTITION BY RANGE (id)""")
    with ExitStack() as stack:
        connections = []
        for n, (server, (first, end)) in enumerate(zip(shard_servers, RANGES, strict=True)):
            name = server.create_database()
            shard = stack.enter_context(closing(server.connect(name)))
            create(shard, "docs", COLUMNS, [row for row in documents() if first <= row[0] < end])
            gate.install(shard)
            connections.append(shard)
            corpus.execute(f"""
                CREATE SERVER shard{n} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                    host '{server.folder}', port '5432', dbname '{name}',
                    extensions 'pg_curate', async_capable 'true');
                CREATE USER MAPPING FOR PUBLIC SERVER shard{n}
                    OPTIONS (user 'postgres', password_required 'false');
                CREATE FOREIGN TABLE part{n} PARTITION OF sharded
                    FOR VALUES FROM ({first}) TO ({end})
                    SERVER shard{n} OPTIONS (table_name 'docs')""")
        yield connections


def read_through_gates(db):
    for n in range(len(RANGES)):
        db.execute(f"ALTER FOREIGN TABLE part{n} OPTIONS (SET table_name 'gated')")


def test_every_operation_equals_one_server(corpus, shards):
    for label in OPERATIONS:
        assert run(corpus, label, "sharded", f"{label}_a") == run(
            corpus, label, "docs", f"{label}_b"
        )
    assert rows(corpus, "SELECT * FROM curate.verify('greedy_lines_a')") == [(0, 0, 0, [])]


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO docs SELECT id + 100000, text, topic FROM docs WHERE id < 99;"
        "CREATE TABLE part2 PARTITION OF sharded DEFAULT;"
        "INSERT INTO part2 SELECT * FROM docs WHERE id > 600",
        "ALTER SERVER shard1 OPTIONS (DROP extensions, DROP async_capable)",
        "DELETE FROM docs WHERE id > 300; DELETE FROM part1",
    ],
    ids=["a local partition", "a shard that is not set up", "an empty shard"],
)
def test_other_layouts(corpus, shards, change):
    corpus.execute(change)
    assert run(corpus, "greedy_groups", "sharded", "a") == run(corpus, "greedy_groups", "docs", "b")


@pytest.mark.parametrize(
    ("change", "source", "expected"),
    [
        ("SELECT", "sharded", []),
        ("SELECT curate.dedup('sharded', 'single')", "single", []),
        ("CREATE VIEW mine AS TABLE sharded", "mine", ["the shards of public.mine"]),
        ("ALTER SERVER shard1 OPTIONS (DROP extensions)", "sharded", ['server "shard1"']),
        (
            "CREATE DOMAIN prose AS text; ALTER TABLE sharded ALTER text TYPE prose",
            "sharded",
            ["the shards of public.sharded"],
        ),
    ],
)
def test_says_when_text_is_fetched(corpus, shards, change, source, expected):
    corpus.execute(change)
    with messages(corpus) as said:
        corpus.execute(statement("greedy_lines", source))
    assert said == [f"NOTICE: each pass fetches the text from {place}" for place in expected]


def test_a_foreign_table_alone(corpus, shards):
    corpus.execute("DELETE FROM docs WHERE id > 300")
    assert run(corpus, "greedy_lines", "part0", "a") == run(corpus, "greedy_lines", "docs", "b")


def test_a_key_that_two_shards_hold(corpus, shards):
    fill(shards[1], "docs", [(7, "w1 w2", None)])
    with pytest.raises(psycopg.errors.UniqueViolation, match="7"):
        run(corpus, "greedy_lines", "sharded")


def test_imprints_are_counted_on_the_shards(corpus, shards):
    target = "(SELECT curate.unigram_agg(text) FROM target)"
    parts = " UNION ALL ".join(
        f"SELECT curate.imprint_agg(text, {target}) FROM part{n}" for n in range(len(RANGES))
    )
    query = f"SELECT curate.uce(curate.sum(imprint)) FROM ({parts}) t (imprint)"
    plan = column(corpus, f"EXPLAIN VERBOSE {query}")
    assert sum("Remote SQL: SELECT curate.imprint_agg" in line for line in plan) == len(RANGES)
    assert value(corpus, query) == value(corpus, f"SELECT curate.uce_agg(text, {target}) FROM docs")


@pytest.mark.parametrize("analyzed", [False, True])
def test_every_pass_runs_on_the_shards(corpus, shards, shard_servers, analyzed):
    if analyzed:
        corpus.execute("ANALYZE sharded")
    shards[0].execute(f"ALTER DATABASE {shards[0].info.dbname} SET log_statement = 'all'")
    corpus.execute("SELECT postgres_fdw_disconnect_all()")
    start = len(shard_servers[0].log())
    for label in ("greedy_lines", "greedy_groups", "one_shot"):
        corpus.execute(statement(label, "sharded", label))
    asked = re.findall(r"SELECT (.*) FROM public\.docs", shard_servers[0].log()[start:])
    # The check of a shard's release selects nothing, and verify's hash of a group no text.
    asked = [columns for columns in asked if columns not in ("NULL", "id, topic")]
    assert asked and [columns for columns in asked if "curate_internal." not in columns] == []


def make_chain(db, source, prefix):
    """Run every operation after steps that drop rows and edit lines, and return all decisions."""
    operate(db, "dedup", source, f"{prefix}_once")
    operate(
        db,
        "uce_filter",
        f"{prefix}_once",
        "target",
        f"{prefix}_cut",
        keep=0.9,
        unit="line",
        rounds=1,
    )
    operate(db, "sample", f"{prefix}_cut", f"{prefix}_drawn", keep=0.9)
    operate(
        db,
        "uce_filter",
        f"{prefix}_drawn",
        "target",
        f"{prefix}_last",
        keep=0.9,
        unit="line",
        rounds=1,
    )
    return {label: run(db, label, f"{prefix}_last", f"{prefix}_{label}") for label in OPERATIONS}


def test_a_chain_runs_on_the_shards(corpus, shards, shard_servers):
    # Several listings for each shard, as a large corpus would have.
    corpus.execute(
        "CREATE OR REPLACE FUNCTION curate_internal.rows_per_listing() RETURNS integer RETURN 110"
    )
    shards[0].execute(f"ALTER DATABASE {shards[0].info.dbname} SET log_statement = 'all'")
    corpus.execute("SELECT postgres_fdw_disconnect_all()")
    assert make_chain(corpus, "sharded", "a") == make_chain(corpus, "docs", "b")

    for table in ("docs", "sharded"):
        corpus.execute(f"""UPDATE {table} SET text = 'w1 changed' WHERE id % 9 = 0;
                           DELETE FROM {table} WHERE id % 11 = 0""")
        fill(corpus, table, [(key - 1000, text, topic) for key, text, topic in documents(40)])
    start = len(shard_servers[0].log())
    for output in ("once", "drawn", "last", "sample"):
        moves = [rows(corpus, f"SELECT * FROM curate.verify('{x}_{output}')") for x in "ab"]
        assert moves[0] == moves[1] != [(0, 0, 0, [])]
    for label in OPERATIONS:
        corpus.execute(statement(label, "a_last", f"again_{label}"))
    refreshed = "SELECT digest FROM curate.refresh(%s, only_new => true)"
    assert column(corpus, refreshed, "a_dedup") == column(corpus, refreshed, "b_dedup")
    asked = re.findall(r"SELECT (.*?) FROM public\.docs", shard_servers[0].log()[start:])
    assert (
        asked
        and [columns for columns in asked if re.fullmatch(r"[\w, ]*text[\w, ]*", columns)] == []
    )


def test_added_columns_replacements_and_scopes_leave_the_text_on_the_shards(corpus, shards):
    effects.install(corpus)
    digests = {}
    for source in ("sharded", "docs"):
        effects.add_size(corpus, source, f"{source}_1", only_where="topic IS DISTINCT FROM 'art'")
        effects.replace_start(corpus, f"{source}_1", f"{source}_2")
        rule = json.dumps({"both": "parity = 'ödd' AND length(text) > size"})
        with messages(corpus) as said:
            operate(corpus, "filter", f"{source}_2", f"{source}_3", drop_if=rule)
            options = {"group_by": "parity", "only_where": "coalesce(size, 99) > 9", "keep": 0.5}
            operate(corpus, "sample", f"{source}_3", f"{source}_4", **options)
        assert [message for message in said if "was NULL" not in message] == []
        fill(corpus, source, [(key - 1000, text, topic) for key, text, topic in documents(40)])
        digests[source] = rows(corpus, f"SELECT digest FROM curate.refresh('{source}_4', true)")
        assert rows(corpus, f"SELECT * FROM curate.verify('{source}_4')") == [(0, 0, 0, [])]
    assert digests["sharded"] == digests["docs"]


def test_a_rule_does_not_run_on_a_shard_with_another_locale(corpus, shards):
    for db in (corpus, shards[0]):
        db.execute("UPDATE docs SET text = 'КАЗИНО' WHERE id < 9")
    shards[0].execute("""DROP VIEW gated; ALTER TABLE docs ALTER text TYPE text COLLATE "C" """)
    rule = json.dumps({"spam": "text IS NOT NULL AND text ILIKE '%казино%'"})
    with messages(corpus) as said:
        assert operate(corpus, "filter", "sharded", "good", drop_if=rule).rows_out == 592
    assert said == ['NOTICE: each pass fetches the text from the shards, for rule "spam"']


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE pg_extension SET extversion = '1.1.0' WHERE extname = 'pg_curate'",
        "DROP EXTENSION pg_curate",
    ],
)
def test_a_shard_of_another_release(corpus, shards, change):
    run(corpus, "dedup", "sharded")
    before = selection(corpus)
    shards[1].execute(change)
    for call in ("refresh('chosen')", "verify('chosen')", "sample('sharded', 'other', keep => 1)"):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match='"shard1" does not have'):
            corpus.execute(f"SELECT curate.{call}")
    assert selection(corpus) == before


def test_a_shard_with_another_library(corpus, shards):
    corpus.execute(
        "CREATE OR REPLACE FUNCTION curate_internal.library_version() RETURNS text RETURN '9.9'"
    )
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=r"(?s)9\.9.*has the library"):
        run(corpus, "dedup", "sharded")


@pytest.mark.parametrize(
    "rule",
    [
        "date ''2020-01-01'' + length(text) % 10 > ''2020-01-05''",
        "length(text) * interval ''-9 hours'' > interval ''-10 days -200 hours''",
    ],
)
def test_the_sessions_styles_do_not_change_a_rule_on_the_shards(corpus, shards, rule):
    corpus.execute("SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard")
    call = f"""SELECT rows_out, digest FROM curate.filter('{{0}}', '{{0}}_kept',
               drop_if => jsonb_build_object('rule', '{rule}'))"""
    ((kept, _),) = expected = rows(corpus, call.format("docs"))
    assert 0 < kept < 600 and rows(corpus, call.format("sharded")) == expected


def test_a_key_that_one_shard_holds_twice(corpus, shards):
    fill(shards[0], "docs", [(7, "w1 w2", None)])
    with pytest.raises(psycopg.errors.UniqueViolation, match="2 rows with key 7"):
        run(corpus, "dedup", "sharded")


@pytest.mark.parametrize("source", ["sharded", "single"])
def test_shards_work_at_the_same_time(corpus, shards, source):
    if corpus.info.server_version < 150000:
        pytest.skip("PostgreSQL 14 runs the branches of a UNION ALL one after another")
    operate(corpus, "sample", "sharded", "single", keep=1)
    read_through_gates(corpus)
    with ThreadPoolExecutor(1) as pool, gate.shut(shards[0]), gate.shut(shards[1]):
        running = pool.submit(run, corpus, "greedy_lines", source)
        wait_until(lambda: all(map(gate.waiting, shards)) or running.done(), 30)
        assert not running.done()
    assert running.result() == run(corpus, "greedy_lines", output="expected")


def test_a_shard_that_dies(corpus, shards, shard_servers):
    read_through_gates(corpus)
    before = run(corpus, "greedy_lines", "sharded")[1]
    try:
        with ThreadPoolExecutor(1) as pool, gate.shut(shards[1]):
            running = pool.submit(
                operate, corpus, "uce_filter", "sharded", "target", "chosen", keep=0.9, unit="line"
            )
            wait_until(lambda: gate.waiting(shards[1]) or running.done())
            shard_servers[1].ctl("-m", "immediate", "stop")
            assert running.exception().sqlstate.startswith("08")
        with pytest.raises(psycopg.OperationalError, match="shard1"):
            corpus.execute("SELECT curate.refresh('chosen')")
    finally:
        shard_servers[1].ctl("-w", "restart")
    assert selection(corpus) == before


def test_the_parents_privileges_and_row_security_apply(corpus, shards):
    expected = run(corpus, "greedy_lines", output="expected")
    corpus.execute("CREATE VIEW even AS SELECT * FROM docs WHERE id % 2 = 0")
    expected_even = run(corpus, "greedy_lines", "even", "expected_even")

    def as_analyst(grants):
        with corpus.transaction(force_rollback=True):
            corpus.execute(f"""CREATE ROLE analyst; GRANT CREATE ON SCHEMA public TO analyst;
                               GRANT SELECT ON target TO analyst; {grants}; SET ROLE analyst""")
            return run(corpus, "greedy_lines", "sharded")

    assert as_analyst("GRANT SELECT ON sharded TO analyst") == expected
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        as_analyst("GRANT SELECT ON part0, part1 TO analyst")
    if corpus.info.server_version >= 150000:
        secured = """GRANT SELECT ON sharded, part0, part1 TO analyst;
                     ALTER TABLE sharded ENABLE ROW LEVEL SECURITY;
                     CREATE POLICY even ON sharded USING (id % 2 = 0)"""
        assert as_analyst(secured) == expected_even


@pytest.mark.parametrize(("label", "share"), [("greedy_lines", 0.1), ("passages", 0.25)])
def test_text_stays_on_the_shards(corpus, shards, shard_servers, shared_data, label, share):
    """What crosses is a fixed amount for each pass, and the decisions."""
    texts = [row["text"] for row in records(shared_data, "dclm")]
    create(corpus, "target", "text text", [(r["text"],) for r in records(shared_data, "arc_easy")])
    with ExitStack() as stack:
        traffic = []
        for n, (shard, server) in enumerate(zip(shards, shard_servers, strict=True)):
            sign = 1 if n else -1
            create(shard, "docs", COLUMNS, ((sign * k, t, None) for k, t in enumerate(texts, 1000)))
            corpus.execute(f"ALTER SERVER shard{n} OPTIONS (SET port '{proxy.PORT}')")
            traffic.append(stack.enter_context(proxy.counting(server)))
        corpus.execute(statement(label, "sharded"))
    assert value(corpus, "SELECT count(*) FROM chosen_decisions") == len(shards) * len(texts)
    for sizes in traffic:
        assert 0 < sum(sizes) < share * len("".join(texts).encode())
