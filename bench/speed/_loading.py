"""Times `pg-curate load` into the table docs, and psql's \\copy into the table copied."""

import contextlib
import io
import os
import subprocess
from functools import partial
from pathlib import Path

from bench.common import Connection, Server, best_time
from pg_curate import cli


def load(server: Server, arguments: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["load", "docs", *arguments, "--dsn", server.dsn]):
            raise SystemExit(1)


def time_load(server: Server, db: Connection, arguments: list[str]) -> float:
    # A new time stamp keeps the command from remembering its look through the file.
    if os.path.exists(arguments[0]):
        Path(arguments[0]).touch()
    return best_time(partial(load, server, arguments), 1, partial(_empty, db, "docs"))


def dump_for_copy(server: Server, db: Connection, dump: Path) -> None:
    db.execute("CREATE TABLE copied (LIKE docs INCLUDING ALL)")
    _psql(server, rf"\copy docs TO '{dump}' CSV")


def time_copy(server: Server, db: Connection, dump: Path) -> float:
    _empty(db, "copied")
    return _psql(server, rf"\copy copied FROM '{dump}' CSV")


def contents(db: Connection, table: str) -> object:
    query = f"SELECT count(*), md5(string_agg(md5(row::text), '' ORDER BY id)) FROM {table} row"
    return db.execute(query).fetchall()


def _psql(server: Server, command: str) -> float:
    """Return the seconds that psql reports, which leave out its start."""
    call = ["psql", "-Xq", "-d", server.dsn, "-c", r"\timing on", "-c", command]
    said = subprocess.check_output(call, text=True, env=os.environ | {"LC_ALL": "C"})
    return float(said.split("Time:")[1].split()[0]) / 1000


def _empty(db: Connection, table: str) -> None:
    db.execute(f"TRUNCATE {table}")
    db.execute("CHECKPOINT")
