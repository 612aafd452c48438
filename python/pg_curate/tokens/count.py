"""`pg-curate tokens`: fills a column with each row's number of tokens.

It walks the table by ranges of pages, with a transaction for each. So it needs no key or index,
holds no long snapshot, and loses little work when it is stopped.
"""

from typing import Any

from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation, one
from pg_curate.errors import CurateError
from pg_curate.tokens.tokenizer import Tokenizer, batched

_PAGES = 256
_CHECKED_ROWS = 100


def count_tokens(
    dsn: str | None, name: str, tokenizer: Tokenizer, column: str, text_column: str, recount: bool
) -> str:
    """Fill the column, and return a line that sums it up."""
    with database.connect(dsn) as conn:
        table = database.resolve(conn, name)
        _prepare(conn, table, column, text_column)
        counter = _Counter(conn, table, column, text_column, tokenizer)
        if recount:
            counter.forget()
        counter.check_earlier_counts()
        with progress("counting tokens", counter.totals()[0]) as bar:
            rows = sum(counter.fill(pages, bar) for pages in _page_ranges(conn, table))
        left, tokens = counter.totals()
    if left:
        note(f"{counted(left, 'row')} changed meanwhile or may not be updated, and got no count")
    return (
        f"counted the tokens of {counted(rows, 'row')}; "
        f"{table.label} has {counted(tokens, 'token')} in all"
    )


def _prepare(conn: Connection, table: Relation, column: str, text_column: str) -> None:
    if table.kind not in "rpf":
        raise CurateError(
            f"{table.label} is not a table; count the tokens of the table that it reads, "
            "and curate.refresh brings the column into outputs"
        )
    table.require_text(text_column)
    if column not in table.columns:
        if not 0 < len(column.encode()) < 64:
            raise CurateError(f'"{column}" is not a column name of 1 to 63 bytes')
        add = sql.SQL("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {} integer")
        conn.execute(add.format(table.identifier, sql.Identifier(column)))
    elif table.columns[column] not in ("integer", "bigint", "numeric", "double precision"):
        raise CurateError(
            f'column "{column}" of {table.label} is {table.columns[column]}, not integer; '
            "name another with --column"
        )


def _page_ranges(conn: Connection, table: Relation) -> list[sql.Composable]:
    """Return conditions that together cover every row. The last has no upper end."""
    query = """
        WITH RECURSIVE family (oid) AS (
            SELECT %s::oid UNION
            SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = oid)
        SELECT max(pg_catalog.pg_relation_size(oid)) / current_setting('block_size')::integer
        FROM family"""
    starts = range(0, max(one(conn, query, [table.oid])[0], 1), _PAGES)
    return [
        sql.SQL(
            f"ctid >= '({start},0)'" + f" AND ctid < '({start + _PAGES},0)'" * (start < starts[-1])
        )
        for start in starts
    ]


class _Counter:
    def __init__(
        self, conn: Connection, table: Relation, column: str, text: str, tokenizer: Tokenizer
    ) -> None:
        self._conn, self._tokenizer, self._column = conn, tokenizer, column
        self._names = {
            "table": table.identifier,
            "tokens": sql.Identifier(column),
            "text": sql.Identifier(text),
        }

    def _query(self, text: str, **more: Any) -> sql.Composed:
        return sql.SQL(text).format(**self._names, **more)

    def forget(self) -> None:
        """Clear all counts at once, so that a run that is stopped leaves no mix of two kinds."""
        query = "UPDATE {table} SET {tokens} = NULL WHERE {tokens} IS NOT NULL"
        self._conn.execute(self._query(query))

    def totals(self) -> tuple[int, int]:
        """Return the rows that await a count, and the sum of the counts."""
        query = """SELECT count(*) FILTER (WHERE {tokens} IS NULL AND {text} IS NOT NULL),
                          coalesce(sum({tokens}), 0)::bigint FROM {table}"""
        waiting, tokens = one(self._conn, self._query(query))
        return waiting, tokens

    def check_earlier_counts(self) -> None:
        """A budget means little if two tokenizers have filled the column."""
        query = """SELECT {text}, {tokens} FROM {table}
                   WHERE {tokens} IS NOT NULL AND octet_length({text}) < 100000 LIMIT {rows}"""
        rows = self._conn.execute(self._query(query, rows=_CHECKED_ROWS)).fetchall()
        found = self._tokenizer.encode([text for text, _ in rows])
        if wrong := sum(row[1] != len(each.ids) for row, each in zip(rows, found, strict=True)):
            note(
                f'warning: {wrong} of {len(rows)} earlier counts checked in "{self._column}" '
                "are not this tokenizer's; --recount replaces them all"
            )

    def fill(self, pages: sql.Composable, bar: Any) -> int:
        query = """SELECT {text}, tableoid, ctid::text, md5({text}) FROM {table}
                   WHERE {pages} AND {tokens} IS NULL AND {text} IS NOT NULL"""
        filled = 0
        with self._conn.transaction(), self._conn.cursor("uncounted") as rows:
            for setting in ("enable_seqscan", "enable_nestloop", "jit"):
                self._conn.execute(f"SET LOCAL {setting} = off")
            rows.execute(self._query(query, pages=pages))
            for batch in batched(rows, lambda row: len(row[0])):
                found = zip(batch, self._tokenizer.encode([row[0] for row in batch]), strict=True)
                filled += self._write([(*row[1:], len(tokens.ids)) for row, tokens in found])
                bar.update(len(batch))
        return filled

    def _write(self, counts: list[tuple[Any, ...]]) -> int:
        # The hash keeps a count from a text that was edited after it was read.
        query = """
            UPDATE {table} t SET {tokens} = c.tokens
            FROM unnest({tables}::oid[], {places}::tid[], {hashes}::text[], {counts}::integer[])
                 c (relation, place, hash, tokens)
            WHERE t.ctid = ANY ({places}::tid[]) AND t.tableoid = c.relation AND t.ctid = c.place
              AND md5(t.{text}) IS NOT DISTINCT FROM c.hash"""
        columns = map(list, zip(*counts, strict=True))
        values = dict(zip(("tables", "places", "hashes", "counts"), columns, strict=True))
        return self._conn.execute(self._query(query, **values)).rowcount
