"""COPY FROM in flat memory."""

import select
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from psycopg import sql
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat
from psycopg.copy import LibpqWriter

from pg_curate.database import Connection

# The server reports a bad row only when its statement ends, so no statement runs for long.
_STATEMENT_BYTES = 64 << 20


class _Writer(LibpqWriter):
    """Waits for the server. Left alone, libpq queues without limit for one that is slower."""

    sent = 0

    def write(self, data: Buffer) -> None:
        super().write(data)
        self.sent += len(data)
        connection = self.connection.pgconn
        while connection.flush():
            select.select([connection.socket], [connection.socket], [])
            connection.consume_input()


def copy_rows(
    conn: Connection,
    table: sql.Identifier,
    columns: Iterable[str],
    rows: Iterable[Sequence[Any]],
    binary_types: Sequence[str] | None,
) -> int:
    """Send rows within the caller's transaction, as text if there are no `binary_types`."""
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT {})").format(
        table,
        sql.SQL(", ").join(map(sql.Identifier, columns)),
        sql.SQL("binary" if binary_types else "text"),
    )
    count = 0
    rest = iter(rows)
    with conn.cursor() as cursor:
        # By default a column of bytea gets a dumper written in Python, and not the one in C.
        cursor.adapters.register_dumper(None, cursor.adapters.get_dumper(bytes, PyFormat.BINARY))
        for first in rest:
            with cursor.copy(statement, writer=(out := _Writer(cursor))) as copy:
                if binary_types:
                    copy.set_types(binary_types)
                for row in chain([first], rest):
                    copy.write_row(row)
                    count += 1
                    if out.sent > _STATEMENT_BYTES:
                        break
    return count
