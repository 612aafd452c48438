"""The table that curate.create_loss_table makes, as everything that writes to one finds it."""

import logging
from pathlib import Path
from typing import Any

import msgspec
import psycopg
from msgspec import structs
from psycopg import sql
from psycopg.types.json import Jsonb

from pg_curate import database
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError, describe

_log = logging.getLogger("pg_curate")

COLUMNS = ("run", "step", "id", "span", "loss", "tokens", "text_hash", "correct")

_CREATE_STARTS = """
    CREATE TABLE {} (
        run text NOT NULL,
        first_step bigint NOT NULL,
        model text NOT NULL,
        weights_hash text,
        parameters bigint NOT NULL,
        tokenizer text NOT NULL,
        tokenizer_hash text NOT NULL,
        options jsonb NOT NULL,
        recorded_at timestamptz DEFAULT now())"""

# Without one, PostgreSQL refuses to delete from a table that is published.
_LACKS_IDENTITY = """
    SELECT relkind = 'r' AND relreplident = 'd'
           AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary)
    FROM pg_catalog.pg_class c WHERE oid = %s"""


def resolve_loss_table(conn: Connection, name: str) -> Relation:
    """Find a table to write to, and give it what a table of an earlier release lacks."""
    table = database.find(conn, name)
    if table is None:
        raise CurateError(f'table "{name}" does not exist; curate.create_loss_table makes one')
    table.require(*COLUMNS[:-1])
    if "correct" not in table.columns:
        _alter(conn, table, "ADD COLUMN IF NOT EXISTS correct boolean")
    for each in table, database.find(conn, _starts_table(table).as_string(conn)):
        if each and database.one(conn, _LACKS_IDENTITY, [each.oid])[0]:
            _alter(conn, each, "REPLICA IDENTITY FULL")
    return database.resolve(conn, name)


def columns_of(table: Relation) -> tuple[str, ...]:
    """Return COLUMNS, without the last if the table is an old one that could not be given it."""
    return COLUMNS if "correct" in table.columns else COLUMNS[:-1]


def _alter(conn: Connection, table: Relation, change: str) -> None:
    """A role that may only add losses goes on doing so, and is told what the owner should run."""
    statement = sql.SQL("ALTER TABLE {} {}").format(table.identifier, sql.SQL(change))
    try:
        with conn.transaction():
            conn.execute(statement)
    except (psycopg.errors.InsufficientPrivilege, psycopg.errors.WrongObjectType) as error:
        _log.warning("%s; its owner should run %s", describe(error), statement.as_string(conn))


class Start(msgspec.Struct):
    """What made a run's losses from `first_step` on."""

    run: str
    first_step: int
    model: str
    weights_hash: str | None
    """Of the model at `first_step`."""
    parameters: int
    tokenizer: str
    tokenizer_hash: str
    options: dict[str, Any]


def _starts_table(table: Relation) -> sql.Identifier:
    return sql.Identifier(table.schema, f"{table.name}_runs")


def read_starts(conn: Connection, table: Relation, run: str) -> list[Start]:
    """Return what the table LOSSES_runs, if there is one, says of a run."""
    starts = database.find(conn, _starts_table(table).as_string(conn))
    if starts is None:
        return []
    starts.require(*Start.__struct_fields__)
    query = sql.SQL("SELECT to_jsonb(s) FROM {} s WHERE run = {} ORDER BY first_step")
    found = conn.execute(query.format(starts.identifier, run))
    return [msgspec.convert(start, Start) for (start,) in found]


def add_start(conn: Connection, table: Relation, start: Start, unused: int) -> None:
    """Add to the table LOSSES_runs, making it if need be.

    The run has no losses from step `unused` on, so what the table says of those steps goes.
    """
    starts = _starts_table(table)
    with conn.transaction():
        conn.execute("SELECT pg_catalog.pg_advisory_xact_lock(%s::bigint)", [table.oid])
        if database.find(conn, starts.as_string(conn)) is None:
            conn.execute(sql.SQL(_CREATE_STARTS).format(starts))
            conn.execute(sql.SQL("ALTER TABLE {} REPLICA IDENTITY FULL").format(starts))
        delete = sql.SQL("DELETE FROM {} WHERE run = {} AND (first_step = {} OR first_step >= {})")
        conn.execute(delete.format(starts, start.run, start.first_step, unused))
        values = structs.asdict(start) | {"options": Jsonb(start.options)}
        insert = sql.SQL("INSERT INTO {} ({}) VALUES ({})").format(
            starts, sql.SQL(", ".join(values)), sql.SQL(", ").join(values.values())
        )
        conn.execute(insert)


def starts_path(path: Path) -> Path:
    """Name the JSON Lines file that holds the starts of a file of losses."""
    return path.with_name(f"{path.name.replace('.', '_')}.runs")


def read_starts_beside(path: Path) -> list[Start]:
    """Return the starts of all runs in a file of losses, if they are still beside it."""
    beside = starts_path(path)
    try:
        lines = beside.read_bytes() if beside.exists() else b""
        return msgspec.json.Decoder(Start).decode_lines(lines)
    except msgspec.MsgspecError as error:
        raise CurateError(f"{beside} is damaged: {error}") from None
