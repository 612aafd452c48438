"""The operation classify. The shared tests cover what the layer gives every operation."""

import psycopg
import pytest

from support import proxy
from support.classifiers import create_classifier
from support.corpus import documents, selection
from support.sql import column, create, messages, operate, rows, use_workers, value

COLUMNS = "id bigint, text text, topic text"
STALE = "SELECT stale_inputs FROM curate.verify('rated')"


@pytest.fixture(autouse=True)
def _model(corpus):
    create_classifier(corpus, "model", "abcde", loss="hs", maxn=3, scale=6)


def test_adds_what_predict_gives(db):
    summary = operate(db, "classify", "docs", "model", "rated", column_name="Kind", score_label="d")
    assert summary.rows_in == summary.rows_out == len(documents())
    expected = rows(
        db,
        """SELECT docs.*, best.*, scored.probability
           FROM docs LEFT JOIN curate.predict('model', text) best ON true
           LEFT JOIN curate.predict('model', text, 5) scored ON scored.label = 'd' ORDER BY id""",
    )
    found = db.execute("SELECT * FROM rated ORDER BY id")
    assert [each.name for each in found.description][3:] == [
        "Kind",
        "Kind_confidence",
        "Kind_score",
    ]
    assert found.fetchall() == expected
    assert {row[3] for row in expected} == {None, *"abcde"}


def test_without_score_label(db):
    operate(db, "classify", "docs", "model", "plain")
    operate(db, "classify", "docs", "model", "rated", score_label="__label__a")
    same = "SELECT id, text, topic, label, label_confidence FROM rated ORDER BY id"
    assert rows(db, "TABLE plain ORDER BY id") == rows(db, same)
    assert not rows(db, "SELECT FROM plain_decisions WHERE score IS DISTINCT FROM confidence")


def test_later_steps_use_the_label(db):
    operate(db, "classify", "docs", "model", "rated", only_where="topic = 'art'")
    operate(db, "filter", "rated", "chosen", drop_if="""{"other": "label IS DISTINCT FROM 'a'"}""")
    expected = column(
        db,
        """SELECT id FROM docs, curate.predict('model', text)
           WHERE topic = 'art' AND label = 'a' ORDER BY id""",
    )
    assert column(db, "SELECT id FROM chosen ORDER BY id") == expected != []


@pytest.mark.parametrize(
    ("classifier", "options", "message"),
    [
        ("model", {"score_label": "A"}, 'no label "A"\nDETAIL:  Its labels are "a", "b", "c"'),
        ("target", {}, "public.target is not a classifier"),
        ("model", {"column_name": "topic"}, 'column "topic"'),
        ("model", {"column_name": "x" * 60}, "x_confidence"),
        ("model", {"column_name": ""}, 'named ""'),
    ],
)
def test_wrong_calls(db, classifier, options, message):
    with pytest.raises(psycopg.Error, match=message):
        operate(db, "classify", "docs", classifier, "rated", **options)


def test_a_changed_classifier_is_stale_until_a_refresh(db):
    operate(db, "classify", "docs", "model", "rated")
    create_classifier(db, "model", "abcde", loss="hs", maxn=3, scale=6)
    assert value(db, STALE) == []
    create_classifier(db, "model", "xy")
    assert value(db, STALE) == ["public.model"]
    db.execute("SELECT curate.refresh('rated')")
    assert value(db, STALE) == []
    assert set(column(db, "SELECT label FROM rated")) == {None, "x", "y"}


def test_only_new_never_mixes_two_models(db):
    operate(db, "classify", "docs", "model", "rated")
    create_classifier(db, "model", "xy")
    db.execute("INSERT INTO docs VALUES (9999, 'w1')")
    db.execute("SELECT curate.refresh('rated', only_new => true)")
    assert set(column(db, "SELECT label FROM rated")) == {None, "x", "y"}


def test_a_renamed_or_dropped_classifier(db):
    first = operate(db, "classify", "docs", "model", "rated")
    db.execute("ALTER TABLE model RENAME TO renamed")
    assert operate(db, "classify", "docs", "renamed", "rated").digest == first.digest
    db.execute("DROP TABLE renamed")
    with messages(db) as said:
        assert value(db, STALE) == []
    assert "cannot tell whether public.renamed has changed" in said[0]
    assert value(db, "SELECT count(label) FROM rated") > 500


def test_workers_use_a_classifier_that_they_could_not_read(db):
    operate(db, "classify", "docs", "model", "alone")
    db.execute("CREATE TEMP TABLE mine AS TABLE model; SET parallel_leader_participation = off")
    use_workers(db, 2)
    operate(db, "classify", "docs", "mine", "shared")
    assert selection(db, "shared") == selection(db, "alone")


def test_a_shard_gets_the_model_once(db, start_server):
    """The shard has three partitions, the first of them empty. The model needs several pieces."""
    create_classifier(db, "model", "abcde", bucket=300_000)
    size = value(db, "SELECT sum(length(data)) FROM model")
    server = start_server()
    name = server.create_database()
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{server.folder}', port '{proxy.PORT}', dbname '{name}', extensions 'pg_curate');
        CREATE USER MAPPING FOR PUBLIC SERVER shard OPTIONS (user 'postgres');
        CREATE TABLE sharded ({COLUMNS}) PARTITION BY RANGE (id)""")
    with server.connect(name) as shard:
        for n, (first, end) in enumerate([(-9, 0), (0, 300), (300, 999)]):
            create(shard, f"part{n}", COLUMNS, [r for r in documents() if first <= r[0] < end])
            db.execute(f"""CREATE FOREIGN TABLE part{n} PARTITION OF sharded
                           FOR VALUES FROM ({first}) TO ({end}) SERVER shard""")
    with proxy.counting(server) as sizes:
        operate(db, "classify", "sharded", "model", "there", score_label="b")
    operate(db, "classify", "docs", "model", "here", score_label="b")
    assert rows(db, "TABLE there_decisions ORDER BY id") == rows(
        db, "TABLE here_decisions ORDER BY id"
    )
    # postgres_fdw writes a byte as two digits.
    assert 2 * size < sum(sizes) < 2.1 * size
