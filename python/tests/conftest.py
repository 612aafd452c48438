"""Fixtures for running the command."""

import json
import os
import subprocess
import sys

import pytest
from psycopg import sql

from pg_curate import cli
from support.s3 import ENVIRONMENT, start_s3


class Command:
    """Runs pg-curate in this process, in a folder and a database of the test's own."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *args):
        """Run a command that must succeed, and return all that it said."""
        status = cli.main([str(arg) for arg in args])
        out, err = self._capsys.readouterr()
        assert status == 0, err
        return out + err

    def fails(self, *args):
        """Run a command that must fail, and return its error, which must be one line."""
        status = cli.main([str(arg) for arg in args])
        out, err = self._capsys.readouterr()
        assert (status, out) == (1, "")
        assert err.splitlines()[-1].startswith("pg-curate: error: ")
        return err.splitlines()[-1]

    def start(self, *args, **options):
        return subprocess.Popen([sys.executable, "-m", "pg_curate", *map(str, args)], **options)

    def peak_megabytes(self, *args):
        """Run a command in a process of its own, and return the most memory that it held."""
        # getrusage would count the memory of this process, from which the child is forked.
        if not os.path.exists("/proc/self/status"):
            pytest.skip("measuring memory needs /proc")
        script = (
            "import sys, pg_curate.cli as cli; assert cli.main() == 0;"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        output = subprocess.check_output([sys.executable, "-c", script, *map(str, args)])
        return int(output.split()[-1]) / 1024


@pytest.fixture
def command(db, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def write(tmp_path):
    """Write bytes, text, or a list of records as JSON Lines, and return the path."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def table(db):
    """Return a table's rows in order, or None if there is no such table."""

    def table(name="docs", columns="*"):
        identifier = sql.Identifier(name)
        if not db.execute("SELECT to_regclass(%s)", [identifier.as_string()]).fetchone()[0]:
            return None
        query = sql.SQL("SELECT {} FROM {} ORDER BY 1").format(sql.SQL(columns), identifier)
        return db.execute(query).fetchall()

    return table


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("moto")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        with start_s3() as server:
            patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
            yield server


@pytest.fixture
def s3(s3_server):
    """An empty bucket on a server on loopback, to which the AWS_* variables point."""
    s3_server.new_bucket()
    return s3_server
