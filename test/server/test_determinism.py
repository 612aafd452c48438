"""The same rows give the same results, whatever the workers, order, collation or plan."""

import random

import pytest

from support.corpus import OPERATIONS, create_corpus, documents, run, selection, statement
from support.sql import column, create, has_lz4, rows, use_workers, value

TARGET = "(SELECT curate.unigram_agg(text) FROM target)"
AGGREGATES = [
    "unigram_agg(text)",
    "unigram_agg(text, 'simple_casefold')",
    "unigram_from_counts(topic, id)",
    "sum(words)",
    "blend(nullif(words, curate.to_unigram('')), 1.0 / id)",
    f"imprint_agg(text, {TARGET})",
    f"uce_agg(text, {TARGET})",
    "sum(imprint)",
]


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_aggregates_in_workers(corpus, aggregate):
    corpus.execute(f"""
        CREATE TABLE wide WITH (parallel_workers = 2) AS
        SELECT docs.*, words, curate.to_imprint(words, {TARGET}) AS imprint
        FROM docs, curate.to_unigram(text) words""")
    # With one row or none, some workers hand in no state.
    queries = [
        f"SELECT curate.{aggregate}::text FROM wide {rest}"
        for rest in ("", "WHERE id = 500", "WHERE id = 0", "GROUP BY topic ORDER BY topic")
    ]
    use_workers(corpus, 0)
    expected = [rows(corpus, query) for query in queries]
    use_workers(corpus, 2)
    corpus.execute("SET parallel_leader_participation = off; ANALYZE wide")
    plan = "\n".join(column(corpus, f"EXPLAIN ANALYZE {queries[0]}"))
    assert "Workers Launched: 2" in plan and "Partial Aggregate" in plan
    assert [rows(corpus, query) for query in queries] == expected


@pytest.mark.parametrize("label", OPERATIONS)
def test_operations_in_any_order_and_plan(db, label):
    create_corpus(db, 3000)
    use_workers(db, 0)
    expected = run(db, label)

    shuffled = random.Random(13).sample(documents(3000), 3000)
    create(db, "docs", "id bigint, text text, topic text", shuffled)
    assert run(db, label, output="shuffled") == expected

    db.execute("ALTER TABLE docs SET (parallel_workers = 2)")
    use_workers(db, 2)
    assert run(db, label, output="in_workers") == expected

    db.execute("""SET enable_hashagg = off; SET enable_hashjoin = off; SET work_mem = '64kB';
                  SET parallel_leader_participation = off""")
    assert run(db, label, output="sorted") == expected


# The call of keep_best ranks by the key, which must then be a number.
WITH_TEXT_KEYS = [label for label in OPERATIONS if label != "keep_best"]


@pytest.mark.parametrize("label", WITH_TEXT_KEYS)
def test_operations_in_any_collation(db, label):
    if not rows(db, "SELECT FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("this server has no ICU collations")
    create_corpus(db, key='text COLLATE "C"')
    expected = run(db, label)
    db.execute("""
        CREATE COLLATION loose
            (provider = icu, locale = 'und-u-kn-ks-level1', deterministic = false);
        CREATE TABLE collated AS
        SELECT id COLLATE loose, text COLLATE loose, topic COLLATE loose FROM docs""")
    assert run(db, label, "collated", "by_number") == expected


UNUSUAL_SETTINGS = """
    SET client_encoding = LATIN1; SET standard_conforming_strings = off; SET array_nulls = off;
    SET quote_all_identifiers = on; SET transform_null_equals = on; SET bytea_output = escape;
    SET DateStyle = 'German'; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -5"""


@pytest.mark.parametrize("label", WITH_TEXT_KEYS)
def test_operations_under_any_settings(db, connect, label):
    create_corpus(db, key="text")
    db.execute("""UPDATE docs SET id = 'é\\' || id, topic = topic || 'ß';
                  UPDATE losses SET id = 'é\\' || id""")
    expected = run(db, label, output="expected")[1]
    unusual = connect()
    unusual.execute(UNUSUAL_SETTINGS)
    unusual.execute(statement(label))
    assert selection(db) == expected
    unusual.execute("SELECT curate.refresh('chosen')")
    assert selection(db) == expected
    query = "SELECT count(*), count(DISTINCT summary - 'output') FROM curate.selections"
    assert rows(db, query) == [(2, 1)]


@pytest.mark.parametrize("storage", ["pglz", "lz4", "external"])
def test_any_storage(corpus, storage):
    if storage == "lz4" and not has_lz4(corpus):
        pytest.skip("this server has no lz4")
    setting = "STORAGE external" if storage == "external" else f"COMPRESSION {storage}"
    corpus.execute(f"""
        CREATE VIEW long AS
        SELECT id, repeat(text || E'\\n', 1 + id::int % 5 * 40) AS text, topic
        FROM docs WHERE id < 150;
        CREATE TABLE stored (LIKE docs);
        ALTER TABLE stored ALTER text SET {setting};
        INSERT INTO stored TABLE long""")
    for label in OPERATIONS:
        assert run(corpus, label, "stored", f"{label}_a") == run(
            corpus, label, "long", f"{label}_b"
        )


def test_long_documents_get_workers_by_default(start_server):
    server = start_server("log_min_messages = debug1")
    with server.connect(server.create_database()) as db:
        create_corpus(db)
        db.execute("""
            CREATE TABLE long (LIKE docs);
            ALTER TABLE long ALTER text SET STORAGE external;
            INSERT INTO long SELECT id, rpad('w1 ', 8000, text || E'\\n'), topic FROM docs;
            ANALYZE""")
        assert value(db, "SELECT pg_relation_size('long')") < 100_000
        launch = (
            f'starting background worker process "parallel worker for PID {db.info.backend_pid}"'
        )
        for label in OPERATIONS:
            before = server.log().count(launch)
            db.execute(statement(label, "long", label))
            assert server.log().count(launch) > before, label
