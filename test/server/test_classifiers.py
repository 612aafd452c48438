"""A classifier as a relation, and the one copy of it that a server's processes share."""

import hashlib
import json
import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from support.classifiers import create_classifier, model_bytes, stored_form
from support.server import ROOT
from support.sql import create, rows, value, wait_until

PREDICT = "SELECT * FROM curate.predict('model', 'w1 w2 other', 9)"


@pytest.fixture
def files(server, db):
    """Lists the server's files of classifiers. Those of earlier tests have gone."""
    folder = Path(value(db, "SHOW data_directory"), "base/pgsql_tmp")
    wait_until(lambda: not list(folder.glob("*classifier*")))
    return lambda: sorted(folder.glob("*classifier*"))


def test_nulls_and_unknown_words(db):
    create_classifier(db, "model", words=["known"], word_ngrams=1)
    query = "SELECT count(*) FROM curate.predict('model', %s, 5)"
    assert [value(db, query, text) for text in (None, "", "other", "known")] == [0, 0, 0, 2]
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="k must be at least 1, not 0"):
        db.execute("SELECT curate.predict('model', 'known', 0)")


def test_format_1_stays_readable(db):
    stored = json.loads((ROOT / "test/fixtures/classifier_1.json").read_text())
    create(
        db, "model", "chunk integer, data bytea", enumerate(map(bytes.fromhex, stored["chunks"]))
    )
    assert dict(rows(db, PREDICT)) == pytest.approx(stored["fasttext"], abs=1e-6)


def test_each_row_may_name_its_own_classifier(db):
    for n in range(7):
        create_classifier(db, f"m{n}", [f"only{n}"])
    query = (
        "SELECT label FROM generate_series(0, 20) n, curate.predict(('m' || n % 7)::regclass, '')"
    )
    assert rows(db, query) == [(f"only{n % 7}",) for n in range(21)]


def test_a_changed_model_is_seen_at_once_and_a_rollback_too(db):
    create_classifier(db, "model")
    before = rows(db, PREDICT)
    with db.transaction(force_rollback=True):
        create_classifier(db, "model", seed=1)
        assert rows(db, PREDICT) != before
    assert rows(db, PREDICT) == before


def test_needs_select_even_while_the_model_is_open(db):
    create_classifier(db, "model")
    expected = rows(db, PREDICT)
    role = f"{db.info.dbname}_reader"
    db.execute(f"CREATE ROLE {role}; SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table model"):
        db.execute(PREDICT)
    db.execute(f"RESET ROLE; GRANT SELECT ON model TO {role}; SET ROLE {role}")
    assert rows(db, PREDICT) == expected


def test_renames_views_and_dumps(server, db, tmp_path):
    create_classifier(db, '"Old; name"')
    db.execute("""CREATE VIEW guess AS
                  SELECT * FROM curate.predict('"Old; name"', 'w1 w2 other', 9);
                  ALTER TABLE "Old; name" RENAME TO stored; CREATE VIEW model AS TABLE stored""")
    expected = rows(db, "TABLE guess")
    assert len(expected) == 2
    server.client("pg_dump", "--file", tmp_path / "dump.sql", dbname=db.info.dbname)
    name = server.create_database(extension=False)
    server.client("psql", "-X", "-vON_ERROR_STOP=1", "-f", tmp_path / "dump.sql", dbname=name)
    with server.connect(name) as restored:
        assert rows(restored, PREDICT) == rows(restored, "TABLE guess") == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("ALTER TABLE model RENAME data TO other", "public.model is not a classifier"),
        ("DELETE FROM model WHERE chunk = 0", "exactly one chunk 0"),
        ("DELETE FROM model WHERE chunk = 1", "part of it is missing"),
        ("UPDATE model SET data = substr(data, 2) WHERE chunk = 1", "part of it is missing"),
        ("UPDATE model SET data = data || 'x' WHERE chunk = 1", "more data than its header says"),
        ("UPDATE model SET data = set_byte(data, 9, 1) WHERE chunk = 1", "checksum"),
        ("UPDATE model SET data = 'text' WHERE chunk = 0", "not a header"),
        ("UPDATE model SET data = set_byte(data, 4, 2) WHERE chunk = 0", "has format 2"),
        ("UPDATE model SET data = set_byte(data, 15, 1) WHERE chunk = 0", "out of range"),
    ],
)
def test_a_damaged_relation(db, files, damage, message):
    create_classifier(db, "model")
    db.execute(damage)
    with pytest.raises(psycopg.Error, match=message):
        db.execute(PREDICT)
    assert files() == []


@pytest.mark.parametrize(
    ("place", "content", "message"),
    [
        (0, b"\0", "too many names"),
        (4, b"x", "too few names"),
        (14, b"\xff", "not valid UTF-8"),
        (64, struct.pack("<I", 4), "do not form a tree"),
        (128, struct.pack("<f", float("nan")), "not a finite number"),
    ],
)
def test_a_wrong_body_with_the_right_checksum(db, place, content, message):
    header, body = stored_form(model_bytes("abc", ["</s>"], loss="hs"))
    body = body[:place] + content + body[place + len(content) :]
    chunks = [header[:-32] + hashlib.sha256(body).digest(), body]
    create(db, "model", "chunk integer, data bytea", enumerate(chunks))
    with pytest.raises(psycopg.errors.InvalidBinaryRepresentation, match=message):
        db.execute(PREDICT)


def test_sessions_share_one_file_and_the_last_removes_it(db, connect, files):
    create_classifier(db, "model", bucket=500_000)
    sessions = [connect() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda session: rows(session, PREDICT), sessions)
    assert others == [first] * 7
    (file,) = files()
    if Path("/proc/self/maps").exists():
        maps = [Path(f"/proc/{each.info.backend_pid}/maps").read_text() for each in sessions]
        assert all(f"{file.name}\n" in text for text in maps)

    for session in sessions[1:]:
        session.close()
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    wait_until(lambda: value(db, query) == 2)
    assert files() == [file]
    sessions[0].close()
    wait_until(lambda: not files())


def test_a_session_keeps_only_recent_files(db, files):
    for seed in range(7):
        create_classifier(db, "model", seed=seed)
        db.execute(PREDICT)
    assert len(files()) == 4


@pytest.mark.parametrize("ending", ["pg_cancel_backend", "pg_terminate_backend"])
def test_another_session_takes_over_from_a_writer_that_stops(db, connect, files, ending):
    create_classifier(db, "model")
    db.execute("""CREATE VIEW slow AS SELECT * FROM model
                  WHERE chunk = 0 OR pg_sleep(600 * chunk) IS NULL""")
    writer, waiter = connect(), connect()
    with ThreadPoolExecutor(2) as pool:
        writing = pool.submit(writer.execute, PREDICT.replace("model", "slow"))
        event = "SELECT wait_event FROM pg_stat_activity WHERE pid = %s"
        wait_until(lambda: value(db, event, writer.info.backend_pid) == "PgSleep")
        waiter.execute("SET statement_timeout = 50")
        with pytest.raises(psycopg.errors.QueryCanceled):
            waiter.execute(PREDICT)
        waiter.execute("RESET statement_timeout")
        waiting = pool.submit(rows, waiter, PREDICT)
        wait_until(lambda: value(db, event, waiter.info.backend_pid) == "Extension")
        db.execute(f"SELECT {ending}({writer.info.backend_pid})")
        assert isinstance(writing.exception(), psycopg.OperationalError)
        assert len(waiting.result()) == 2


def test_half_a_file_is_written_again(db, connect, files):
    create_classifier(db, "model")
    with connect() as first:
        expected = rows(first, PREDICT)
        (file,) = files()
        size, owner = file.stat().st_size, file.stat().st_uid
    wait_until(lambda: not files())
    file.write_bytes(bytes(size // 2))
    os.chown(file, owner, -1)
    assert rows(db, PREDICT) == expected


def test_temp_file_limit(db, files):
    create_classifier(db, "model", bucket=100_000)
    db.execute("SET temp_file_limit = '100kB'")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="temp_file_limit"):
        db.execute(PREDICT)
    assert files() == []
    db.execute("SET temp_file_limit = '500kB'")
    for seed in range(2):
        create_classifier(db, "model", bucket=100_000, seed=seed)
        assert len(rows(db, PREDICT)) == 2
        assert len(files()) == 1


@pytest.mark.parametrize("piece", ["x", "x "])
def test_a_long_text_can_be_cancelled(db, piece):
    # Each letter costs 32 rows of 1,000 floats, so the whole text would take many minutes.
    create_classifier(db, "model", [str(n) for n in range(999)], dim=1000, maxn=32, word_ngrams=32)
    db.execute(f"CREATE TABLE long AS SELECT repeat(repeat('{piece}', 1000), 30000) AS text")
    db.execute("SET statement_timeout = '1s'")
    start = time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute("SELECT curate.predict('model', text) FROM long")
    assert time.monotonic() - start < 30
