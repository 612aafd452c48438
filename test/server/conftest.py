"""Fixtures for the tests of the extension."""

import psycopg
import pytest

from support.corpus import create_corpus
from support.data import CORPORA, TARGETS, records
from support.sql import create, has_lz4


@pytest.fixture
def corpus(db):
    """The connection of the db fixture, with the tables docs, target and losses."""
    create_corpus(db)
    return db


@pytest.fixture
def connect(dsn):
    """Open further connections to the test's database."""
    opened = []

    def open_one(**options):
        opened.append(psycopg.connect(dsn, autocommit=True, **options))
        return opened[-1]

    yield open_one
    for connection in opened:
        connection.close()


@pytest.fixture(scope="session")
def real_database(server, shared_data):
    name = server.create_database()
    with server.connect(name) as db:
        if has_lz4(db):
            db.execute("SET default_toast_compression = lz4")
        for table in CORPORA + TARGETS:
            content = (
                (row["id"], row["text"], row.get("topic") or row.get("lang"))
                for row in records(shared_data, table)
            )
            create(db, table, "id bigint, text text, topic text", content)
        pooled = " UNION ALL ".join(f"TABLE {table}" for table in TARGETS)
        db.execute(f"""
            CREATE TABLE fitted AS SELECT text FROM ({pooled}) t WHERE id % 2 = 1;
            CREATE TABLE held_out AS SELECT text FROM ({pooled}) t WHERE id % 2 = 0;
            ANALYZE""")
    return name


@pytest.fixture
def real(server, real_database):
    """A transaction, later rolled back, on the real corpora and benchmarks.

    The tables fitted and held_out split the rows of all benchmarks between them.
    """
    with server.connect(real_database) as db, db.transaction(force_rollback=True):
        yield db
