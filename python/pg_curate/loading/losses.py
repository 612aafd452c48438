"""`pg-curate load-losses`: brings in the losses of a job that had no database."""

import math
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg import sql
from psycopg.types.range import Range

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError, describe
from pg_curate.files.paths import Input, inputs
from pg_curate.files.reader import Reader
from pg_curate.files.records import Bad, ReadOptions, Record
from pg_curate.loading import values
from pg_curate.loading.copy import copy_rows
from pg_curate.loss_table import COLUMNS, resolve_loss_table

_REQUIRED = ("run", "step", "id", "loss")
_STAGED = sql.Identifier("pg_temp", "pg_curate_losses")


def _span(value: Any) -> Range[int]:
    start, end = (values.integer(bound, 32) for bound in value)
    if not (isinstance(value, list) and 0 <= start < end):
        raise ValueError
    return Range(start, end)


def _loss(value: Any) -> float:
    loss = values.real(value)
    if not 0 <= loss < math.inf:
        raise ValueError
    return loss


def _tokens(value: Any) -> int:
    tokens = values.integer(value, 32)
    if tokens < 0:
        raise ValueError
    return tokens


_CHECKED: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    "span": ("int4range", _span, "[start, end] with 0 <= start < end"),
    "loss": ("float8", _loss, "finite and not negative"),
    "tokens": ("int4", _tokens, "a count"),
}


def load_losses(dsn: str | None, name: str, patterns: list[str]) -> str:
    """Add the files' losses to the table `name`, and return a line that sums it up."""
    with database.connect(dsn) as conn, inputs(patterns) as files:
        table = resolve_loss_table(conn, name)
        read = added = 0
        for file in files:
            try:
                with conn.transaction():
                    read += _stage(conn, table, file)
                    added += _add_new(conn, table)
            except psycopg.Error as error:
                raise CurateError(f"{file.label}: {describe(error)}") from None
        if added:
            conn.execute(sql.SQL("ANALYZE {}").format(table.identifier))
    summary = (
        f"loaded {counted(added, 'row')} from {counted(len(files), 'file')} into {table.label}"
    )
    return summary + (f"; skipped {read - added:,} already loaded" if read > added else "")


def _stage(conn: Connection, table: Relation, file: Input) -> int:
    formats = {}
    for column in COLUMNS:
        kind = table.columns[column]
        if column not in _CHECKED and kind not in values.BINARY:
            raise CurateError(f'column "{column}" of {table.label} cannot be of type {kind}')
        formats[column] = _CHECKED.get(column) or (*values.BINARY[kind], f"of type {kind}")

    def rows(reader: Reader, bar: Any) -> Iterator[list[Any]]:
        for number, entry in reader:
            if isinstance(entry, Bad) and entry.torn:
                note(
                    f"{file.label}, line {number}: left out, since the job stopped while writing it"
                )
            elif isinstance(entry, Bad):
                raise reader.error(number, entry.problem)
            else:
                try:
                    yield _row(entry, formats)
                except ValueError as error:
                    raise reader.error(number, str(error)) from None
            if number % 4096 == 0:
                bar.update(reader.bytes_read - bar.n)

    conn.execute(
        sql.SQL("CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA").format(
            _STAGED, sql.SQL(", ".join(COLUMNS)), table.identifier
        )
    )
    with (
        Reader(file.path, ReadOptions(fallback="json"), file.label) as reader,
        progress(file.label, file.path.stat().st_size, "B") as bar,
    ):
        types = [sent for sent, _, _ in formats.values()]
        return copy_rows(conn, _STAGED, COLUMNS, rows(reader, bar), types)


def _row(record: Record, formats: dict[str, tuple[str, Callable[[Any], Any], str]]) -> list[Any]:
    row = []
    for column, (_, convert, rule) in formats.items():
        value = record.get(column)
        absent = value is None or value == ""
        try:
            if absent and column in _REQUIRED:
                raise ValueError
            row.append(None if absent else convert(value))
        except (ValueError, TypeError, ArithmeticError):
            whose = f" of id {record['id']}" if column != "id" and "id" in record else ""
            found = "missing or null" if value is None else reprlib.repr(value)
            raise ValueError(f'"{column}"{whose} is {found}, but must be {rule}') from None
    return row


def _add_new(conn: Connection, table: Relation) -> int:
    """Skip what the table has, so that a file can be loaded again, or again once it has grown."""
    conn.execute("SELECT pg_catalog.pg_advisory_xact_lock(%s::bigint)", [table.oid])
    conn.execute(sql.SQL("ANALYZE {}").format(_STAGED))
    query = sql.SQL("""
        INSERT INTO {table} ({columns})
        TABLE {staged}
        EXCEPT SELECT {columns} FROM {table} WHERE (run, step) IN (SELECT run, step FROM {staged})
    """).format(table=table.identifier, staged=_STAGED, columns=sql.SQL(", ".join(COLUMNS)))
    return conn.execute(query).rowcount
