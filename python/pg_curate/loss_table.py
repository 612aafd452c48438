"""The table that curate.create_loss_table makes, as everything that writes to one finds it."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs
from psycopg import sql
from psycopg.types.json import Jsonb

from pg_curate import database
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError

COLUMNS = ("run", "step", "id", "span", "loss", "tokens", "text_hash")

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


def resolve_loss_table(conn: Connection, name: str) -> Relation:
    table = database.find(conn, name)
    if table is None:
        raise CurateError(f'table "{name}" does not exist; curate.create_loss_table makes one')
    table.require(*COLUMNS)
    return table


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
