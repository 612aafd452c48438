"""Fixtures for every Python test: throw-away servers, fresh databases and real data."""

import os
from pathlib import Path

import psycopg
import pytest

from support.server import ROOT, Server


@pytest.fixture(scope="session", autouse=True)
def _no_outside_server():
    """Keep the caller's libpq settings from redirecting a test to another server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PGHOSTADDR", "PGSERVICE", "PGOPTIONS", "PGCLIENTENCODING"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def server():
    """The server that the tests share, each in a database of its own."""
    started = Server()
    yield started
    started.remove()


@pytest.fixture
def start_server():
    """Start a further server with these settings. It is removed after the test."""
    started = []

    def start(*settings):
        started.append(Server(*settings))
        return started[-1]

    yield start
    for each in started:
        each.remove()


@pytest.fixture
def dsn(server, monkeypatch):
    """A fresh database with pg_curate, which the PG* variables name too."""
    name = server.create_database()
    for variable, value in server.environment(name).items():
        monkeypatch.setenv(variable, value)
    yield server.dsn(name)
    server.drop_database(name)


@pytest.fixture
def db(dsn):
    """An autocommit connection to the database of the dsn fixture."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real corpora and benchmarks."""
    folder = Path(os.environ.get("PG_CURATE_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set PG_CURATE_DATA")
    return folder
