"""Outputs beside other roles, replication, event triggers and many partitions."""

import pytest
from psycopg import errors

from support import gate
from support.corpus import create_corpus, run, selection, statement
from support.memory import peak_megabytes
from support.sql import column, messages, operate, rows, value, wait_until


@pytest.fixture(scope="module")
def roles(server):
    with server.connect() as admin:
        admin.execute("CREATE ROLE neighbour LOGIN")


@pytest.fixture
def neighbour(server, roles, corpus):
    corpus.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT SELECT ON docs TO neighbour")
    with server.connect(corpus.info.dbname, "neighbour") as db:
        yield db


def test_a_planted_relation_is_never_taken_for_a_work_table(corpus, neighbour):
    expected = run(corpus, "dedup_lines", output="expected")
    corpus.execute("GRANT CREATE ON SCHEMA public TO neighbour")
    for name in ("common", "outlines", "decisions", "judged"):
        planted = f"pg_curate_{corpus.info.backend_pid}_{name}"
        neighbour.execute(f"CREATE VIEW {planted} AS SELECT 1 / 0 AS line_hash, 9 AS documents")
    with pytest.raises(errors.InsufficientPrivilege):
        neighbour.execute(f"CREATE TABLE curate_internal.work_{corpus.info.backend_pid}_99 ()")
    assert run(corpus, "dedup_lines") == run(corpus, "dedup_lines") == expected
    assert rows(corpus, "SELECT FROM pg_class WHERE relname ~ '^work_'") == []


def test_an_owner_is_lent_no_right(corpus, neighbour, connect):
    gate.install(corpus)
    corpus.execute("""
        CREATE FUNCTION may_create() RETURNS boolean RETURN has_schema_privilege('public', 'CREATE')
                                                            AND current_user = 'neighbour'""")
    for output in ("one", "two"):
        operate(corpus, "filter", "docs", output, drop_if='{"lent": "may_create()"}')
        corpus.execute(f"ALTER VIEW {output} OWNER TO neighbour")
        gate.after_writes(corpus, f"{output}_decisions")
    corpus.execute("ALTER TABLE docs ADD url text")
    jobs = [(connect(), f"SELECT rows_out FROM curate.refresh('{o}')") for o in ("one", "two")]
    with gate.held(corpus, *jobs) as running:
        pass
    assert [each.result().fetchone() for each in running] == [(600,), (600,)]
    assert value(neighbour, "SELECT rows_out FROM curate.refresh('one')") == 600


def test_row_security_that_comes_after_an_output(corpus, neighbour):
    run(corpus, "decontaminate")
    run(corpus, "dedup", "chosen", "later")
    corpus.execute("""GRANT SELECT ON chosen, chosen_decisions, later, later_decisions TO neighbour;
                      ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
                      CREATE POLICY even ON docs USING (id % 2 = 0)""")
    for output in ("chosen", "later"):
        with pytest.raises(errors.InsufficientPrivilege, match='before "docs" had row security'):
            neighbour.execute(f"TABLE {output}")
    if corpus.info.server_version >= 150000:
        corpus.execute("SELECT curate.refresh('later')")
        for relation in ("chosen", "chosen_decisions", "later", "later_decisions"):
            assert column(neighbour, f"SELECT DISTINCT id % 2 FROM {relation}") == [0]
        corpus.execute(
            "ALTER TABLE docs DISABLE ROW LEVEL SECURITY; SELECT curate.refresh('later')"
        )
        assert value(neighbour, "SELECT count(*) FROM chosen_decisions") == 600


@pytest.mark.parametrize("call", ["verify('later')", "chain('later')", "explain('later', 1)"])
def test_checking_an_output_while_a_refresh_adds_a_column(corpus, connect, call):
    gate.install(corpus)
    run(corpus, "dedup")
    run(corpus, "sample", "chosen", "later")
    corpus.execute("ALTER TABLE docs ADD url text")
    gate.after_writes(corpus, "later_decisions")
    jobs = (connect(), "SELECT curate.refresh('later')"), (connect(), f"SELECT curate.{call}")
    with gate.held(corpus, *jobs) as running:
        pass
    assert all(each.result().fetchall() for each in running)


def test_a_temporary_output_where_workers_are_forced(corpus):
    corpus.execute("CREATE TEMPORARY TABLE passing AS TABLE docs")
    run(corpus, "dedup", "passing")
    forced = (
        "debug_parallel_query" if corpus.info.server_version >= 160000 else "force_parallel_mode"
    )
    corpus.execute(f"SET {forced} = on")
    assert column(corpus, "SELECT operation FROM curate.chain('chosen')") == ["dedup"]
    assert value(corpus, "SELECT curate._recorded('chosen_record')")


@pytest.mark.parametrize("label", ["dedup", "sample", "passages"])
def test_an_event_trigger_sees_the_tables_that_stay(corpus, label):
    corpus.execute("""
        CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE '%', (SELECT object_identity FROM pg_event_trigger_ddl_commands());
        END $$;
        CREATE EVENT TRIGGER tell ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
            EXECUTE FUNCTION tell()""")
    with messages(corpus) as said:
        corpus.execute(statement(label))
    made = [message for message in said if "public.chosen" in message or "work_" in message]
    assert made == ["NOTICE: public.chosen_decisions", "NOTICE: public.chosen_record"]


def test_a_subscriber_in_binary_follows_a_refresh(start_server, tmp_path):
    publisher, subscriber = start_server("wal_level = logical"), start_server()
    with publisher.connect() as here, subscriber.connect() as there:
        here.execute("CREATE EXTENSION pg_curate")
        create_corpus(here)
        run(here, "filter")
        publisher.client("pg_dump", "--schema-only", f"--file={tmp_path}/schema")
        there.execute("CREATE TABLE shifts_the_oids ()")
        subscriber.client("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={tmp_path}/schema")
        here.execute(
            "ALTER TABLE docs REPLICA IDENTITY FULL; CREATE PUBLICATION every FOR ALL TABLES"
        )
        there.execute(f"""CREATE SUBSCRIPTION every CONNECTION $${publisher.dsn()}$$
                          PUBLICATION every WITH (binary = true)""")
        wait_until(
            lambda: (
                not rows(
                    there, "SELECT FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's')"
                )
            )
        )
        here.execute("DELETE FROM docs WHERE id > 500; SELECT curate.refresh('chosen')")
        size = "SELECT summary ->> 'rows_in' FROM curate.selections"
        wait_until(lambda: value(there, size) == "500", 30)
        assert selection(there) == selection(here)
        assert rows(there, "SELECT * FROM curate.verify('chosen')") == [(0, 0, 0, [])]


def test_a_thousand_partitions_share_what_is_prepared(db, connect):
    db.execute("""
        CREATE TABLE target AS
        SELECT string_agg('w' || n, ' ') AS text FROM generate_series(1, 40000) n GROUP BY n / 20;
        CREATE TABLE docs (id integer, text text) PARTITION BY LIST ((id % 1000))""")
    db.execute(
        ";".join(f"CREATE TABLE p{n} PARTITION OF docs FOR VALUES IN ({n})" for n in range(1000))
    )
    fill = "INSERT INTO docs SELECT n, 'w1 x w' || n FROM generate_series(%s::int, %s::int) n"
    db.execute(fill, [1, 2000])
    job = connect(options="-c max_parallel_workers_per_gather=0")
    operate(job, "decontaminate", "docs", "target", "clean")
    operate(
        job, "uce_filter", "clean", "target", "chosen", keep=0.5, unit="document", method="priced"
    )
    db.execute(fill, [2001, 3000])
    job.execute("SELECT curate.refresh('chosen', only_new => true)")
    operate(job, "uce_filter", "docs", "target", "lines", keep=0.5, unit="line", rounds=1)
    assert peak_megabytes(job) < 256
