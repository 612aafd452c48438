"""COPY FROM in flat memory."""

import select
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from psycopg import Cursor, sql
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat
from psycopg.copy import LibpqWriter

from pg_curate.database import Connection

# The server reports a bad row only when its statement ends, so no statement runs for long.
_STATEMENT_BYTES = 64 << 20
_BACKLOG_BYTES = 8 << 20
_PIECE_BYTES = 1 << 16


class _Writer(LibpqWriter):
    """Lets the reader of a file get ahead of the server, but not without limit, as libpq would.

    In binary COPY the server takes 1,000 rows, and reads nothing while it stores them. A socket
    holds far fewer documents, so without a backlog each side would wait for the other in turn.
    """

    def __init__(self, cursor: Cursor[Any]) -> None:
        super().__init__(cursor)
        self.written = self._sent = 0
        self._backlog: deque[memoryview] = deque()

    def write(self, data: Buffer) -> None:
        view = memoryview(data)
        self._backlog += (view[n : n + _PIECE_BYTES] for n in range(0, len(view), _PIECE_BYTES))
        self.written += len(view)
        self._send(_BACKLOG_BYTES)

    def finish(self, exc: BaseException | None = None) -> None:
        try:
            if exc is None:
                self._send(0)
        except BaseException as error:
            super().finish(error)
            raise
        super().finish(exc)

    def _send(self, most_left: int) -> None:
        connection = self.connection.pgconn
        while self._backlog:
            if not connection.flush() and connection.put_copy_data(self._backlog[0]):
                self._sent += len(self._backlog.popleft())
            elif self.written - self._sent <= most_left:
                return
            else:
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
                    if out.written > _STATEMENT_BYTES:
                        break
    return count
