"""Throw-away servers, started by scripts/server."""

import itertools
import os
import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

ROOT = Path(__file__).resolve().parents[2]


def pg_config(option):
    command = [os.environ.get("PG_CONFIG", "pg_config"), option]
    return subprocess.check_output(command, text=True).strip()


def _script(*args):
    done = subprocess.run([ROOT / "scripts/server", *args], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"scripts/server {args[0]} failed:\n{done.stderr}")
    return done.stdout.strip()


class Server:
    """A private server on a Unix socket. Each setting is a line of postgresql.conf."""

    def __init__(self, *settings):
        self.folder = Path(_script("start", *settings))
        self._numbers = itertools.count(1)

    def dsn(self, dbname="postgres", user="postgres"):
        return make_conninfo(host=str(self.folder), port=5432, dbname=dbname, user=user)

    def environment(self, dbname="postgres", user="postgres"):
        return {"PGHOST": str(self.folder), "PGPORT": "5432", "PGDATABASE": dbname, "PGUSER": user}

    def connect(self, dbname="postgres", user="postgres", **options):
        return psycopg.connect(self.dsn(dbname, user), **{"autocommit": True, **options})

    def create_database(self, options="", extension=True):
        """Make a database, with pg_curate unless told otherwise, and return its name."""
        name = f"test_{next(self._numbers)}"
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name} {options}")
        if extension:
            with self.connect(name) as db:
                db.execute("CREATE EXTENSION pg_curate")
        return name

    def drop_database(self, name):
        with self.connect() as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def client(self, program, *args, dbname="postgres", user="postgres"):
        """Run one of PostgreSQL's client programs against this server and return its output."""
        done = subprocess.run(
            [Path(pg_config("--bindir")) / program, *args],
            env=os.environ | self.environment(dbname, user),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, stage=None):
        """Install the files of a staged build, or else of this one, for new sessions."""
        stage = stage or os.environ.get("PG_CURATE_STAGE", ROOT / "build/stage")
        with self.connect() as db:
            (used,) = db.execute("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'").fetchone()
        if not used.startswith(str(self.folder)):
            pytest.skip("this build of PostgreSQL looks for extensions only where it was installed")
        copy = ["cp", "-R", "--remove-destination", f"{stage}/.", self.folder / "install"]
        subprocess.run(copy, check=True)
        subprocess.run(["chmod", "-R", "a+rX", self.folder / "install"], check=True)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def ctl(self, *args):
        """Run pg_ctl, as in ctl("-m", "immediate", "stop")."""
        _script("ctl", self.folder, *args)

    def remove(self):
        _script("stop", self.folder)
