"""`pg-curate load-losses`: brings in the losses of a job that had no database."""

from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError, describe
from pg_curate.files.downloads import Downloads, discard
from pg_curate.files.paths import Input, inputs
from pg_curate.files.reader import Reader
from pg_curate.files.records import Bad, ReadOptions
from pg_curate.loading.copy import copy_rows
from pg_curate.loading.loss_rows import LogFormat, LossRows
from pg_curate.loss_table import (
    add_start,
    columns_of,
    read_starts_beside,
    resolve_loss_table,
    starts_path,
)

_STAGED = sql.Identifier("pg_temp", "pg_curate_losses")
_NO_STEP = 2**63 - 1


def load_losses(dsn: str | None, name: str, patterns: list[str], log: LogFormat) -> str:
    """Add the files' losses to the table `name`, and return a line that sums it up."""
    options = ReadOptions(fallback="json", text_fields=(log.fields.get("loss", "loss"),))
    with (
        database.connect(dsn) as conn,
        inputs(patterns, options, starts_path) as files,
        Downloads(ahead=1) as fetch,
    ):
        table = resolve_loss_table(conn, name)
        maker = LossRows(table, log)
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        read, failure = 0, None
        # All files are staged first, or each would be compared anew with all of its step's rows.
        with conn.transaction():
            create = "CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {} FROM {} WITH NO DATA"
            conn.execute(sql.SQL(create).format(_STAGED, _columns(table), table.identifier))
            for file in files:
                try:
                    starts = read_starts_beside(file.path)
                    read += _stage(conn, fetch.one(file), options, maker)
                    discard(file)
                except CurateError as error:
                    failure = error
                    break
                # Options that rename runs or steps would make the job's own notes untrue.
                for start in [] if maker.overridden else starts:
                    add_start(conn, table, start, unused=_NO_STEP)
            added = _add_new(conn, table) if read else 0
        if added:
            conn.execute(sql.SQL("ANALYZE {}").format(table.identifier))
        if failure:
            raise failure
    for column in sorted(maker.overridden):
        note(f"--{column} took the place of the other values that the files have for it")
    summary = (
        f"loaded {counted(added, 'row')} from {counted(len(files), 'file')} into {table.label}"
    )
    return summary + (f"; skipped {read - added:,} already loaded" if read > added else "")


def _columns(table: Relation) -> sql.Composed:
    return sql.SQL(", ").join(map(sql.Identifier, columns_of(table)))


def _stage(conn: Connection, file: Input, options: ReadOptions, maker: LossRows) -> int:
    try:
        with (
            Reader(file.path, options, file.label) as reader,
            progress(file.label, file.path.stat().st_size, "B") as bar,
            conn.transaction(),
        ):
            rows = _rows(reader, file, maker, bar)
            return copy_rows(conn, _STAGED, maker.columns, rows, maker.types)
    except (psycopg.Error, OSError) as error:
        raise CurateError(f"{file.label}: {describe(error)}") from None


def _rows(reader: Reader, file: Input, maker: LossRows, bar: Any) -> Iterator[list[Any]]:
    first_other = None
    used = others = 0
    for number, entry in reader:
        if isinstance(entry, Bad) and entry.torn:
            note(f"{file.label}, line {number}: left out, since the job stopped while writing it")
        elif isinstance(entry, Bad):
            raise reader.error(number, entry.problem)
        elif maker.is_about_losses(entry := file.fields | entry):
            used += 1
            try:
                yield from maker(entry)
            except ValueError as error:
                raise reader.error(number, str(error)) from None
        else:
            others += 1
            first_other = first_other or reader.error(number, maker.missing_id(entry))
        if number % 4096 == 0:
            bar.update(reader.bytes_read - bar.n)
    if first_other and not used:
        raise first_other
    if first_other:
        note(f"left out {counted(others, 'record')} without an id, such as {first_other}")


def _add_new(conn: Connection, table: Relation) -> int:
    """Skip what the table has, so that a file can be loaded again, or again once it has grown."""
    conn.execute("SELECT pg_catalog.pg_advisory_xact_lock(%s::bigint)", [table.oid])
    conn.execute(sql.SQL("ANALYZE {}").format(_STAGED))
    query = sql.SQL("""
        INSERT INTO {table} ({columns})
        TABLE {staged}
        EXCEPT SELECT {columns} FROM {table} WHERE (run, step) IN (SELECT run, step FROM {staged})
    """).format(table=table.identifier, staged=_STAGED, columns=_columns(table))
    return conn.execute(query).rowcount
