"""`pg-curate tokens`: fills a column with each row's number of tokens.

It walks the table by ranges of pages, with a transaction for each. So it needs no key or index,
holds no long snapshot, and loses little work when it is stopped.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from psycopg import sql

from pg_curate import database, timeouts
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError
from pg_curate.exporting import roles
from pg_curate.tokens.stored_chats import ChatSource, chat_source
from pg_curate.tokens.tokenizer import Tokenizer, batched
from pg_curate.tokens.unknown import count_unknown, note_unknown
from pg_curate.training.facts import strip_markup

_PAGES = 256
_CHECKED_ROWS = 100


class CountOptions(NamedTuple):
    column: str
    text_column: str | None
    chat: str | bool | None
    recount: bool


def count_tokens(dsn: str | None, name: str, tokenizer: Tokenizer, options: CountOptions) -> str:
    """Fill the column, and return a line that sums it up."""
    with database.connect(dsn) as conn:
        named = database.resolve(conn, name)
        steps = database.chain(conn, named) if database.has_extension(conn) else []
        table = _table_behind(named, steps)
        text_column = options.text_column or roles.text_column(named, steps)
        table.require_text(text_column)
        chats = chat_source(conn, table, [], options.chat, text_column)
        measure = _Measure(tokenizer, chats)
        _add_column(conn, table, options.column)
        counter = _Counter(conn, table, options.column, text_column, measure, _kept_by(steps))
        if options.recount:
            counter.forget()
        counter.check_earlier_counts()
        with progress("counting tokens", counter.totals()[0]) as bar:
            rows = sum(counter.fill(pages, bar) for pages in _page_ranges(conn, table))
        left, tokens = counter.totals()
    note_unknown(tokenizer, measure.unknown, measure.tokens)
    if measure.refused:
        note(f"{counted(measure.refused, 'chat')} got no count; of the first, {measure.cause}")
    if (left := left - measure.refused) > 0:
        note(f"{counted(left, 'row')} changed meanwhile or may not be updated, and got no count")
    if steps and options.column not in named.columns:
        note(f'curate.refresh brings the column "{options.column}" into {named.label}')
    total = f"{named.label} has {counted(tokens, 'token')} in all"
    if edits := " and ".join(dict.fromkeys(s.operation for s in steps if _edits(s, text_column))):
        total = (
            f"the rows that {named.label} keeps have {counted(tokens, 'token')} "
            f"in {table.label}, before the edits of {edits}"
        )
    return f"counted the tokens of {counted(rows, 'row')}; {total}"


def _edits(step: Selection, column: str) -> bool:
    edits = (e for e in step.effects if e.kind in ("removes_lines", "replaces_spans"))
    return any((effect.target or step.text_column) == column for effect in edits)


def _table_behind(named: Relation, steps: list[Selection]) -> Relation:
    """Return the table whose rows these are. Through a view of the user's, that is not known."""
    sources = [*(step.source for step in steps), named]
    for source, step in zip(sources[1:], steps, strict=True):
        if source.oid != step.output.oid:
            sources[0] = source
    if sources[0].kind not in "rpf":
        raise CurateError(
            f"{sources[0].label} is not a table or an output; count the tokens of one that it "
            "reads, and curate.refresh brings the column into outputs"
        )
    if steps:
        sources[0].require(steps[-1].id_column)
    return sources[0]


def _kept_by(steps: list[Selection]) -> sql.Composable:
    """Return a condition on the table `t`."""
    if not steps:
        return sql.SQL("true")
    return sql.SQL("EXISTS (SELECT FROM {} d WHERE d.id = t.{} AND d.kept)").format(
        steps[-1].decisions.identifier, sql.Identifier(steps[-1].id_column)
    )


def _add_column(conn: Connection, table: Relation, column: str) -> None:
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


class _Measure:
    """Counts the tokens of what a model would see of a row."""

    def __init__(self, tokenizer: Tokenizer, chats: ChatSource | None) -> None:
        self._tokenizer, self.chats = tokenizer, chats
        self.tokens = self.unknown = self.refused = 0
        self.cause = ""
        if chats:
            tokenizer.require_template()

    def _seen(self, text: str, stored: str | None) -> str | None:
        try:
            chat = self.chats.chat(stored) if self.chats else None
            return self._tokenizer.templates.text(chat) if chat else strip_markup(text, ())[0]
        except ValueError as error:
            self.refused, self.cause = self.refused + 1, self.cause or str(error)
            return None

    def counts(self, rows: Sequence[Sequence[Any]]) -> list[int | None]:
        """Take rows that start with their text and their chat."""
        seen = [self._seen(row[0], row[1]) for row in rows]
        ids = [each.ids for each in self._tokenizer.encode([text or "" for text in seen])]
        self.tokens += sum(map(len, ids))
        self.unknown += count_unknown(self._tokenizer, ids)
        return [None if text is None else len(each) for text, each in zip(seen, ids, strict=True)]

    def apart(self) -> "_Measure":
        return _Measure(self._tokenizer, self.chats)


class _Counter:
    def __init__(
        self,
        conn: Connection,
        table: Relation,
        column: str,
        text: str,
        measure: _Measure,
        wanted: sql.Composable,
    ) -> None:
        self._conn, self._measure, self._column = conn, measure, column
        self._names = {
            "table": table.identifier,
            "tokens": sql.Identifier(column),
            "text": sql.Identifier(text),
            "chat": measure.chats.sql("t") if measure.chats else sql.NULL,
            "wanted": wanted,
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
                          coalesce(sum({tokens}), 0)::bigint FROM {table} t WHERE {wanted}"""
        waiting, tokens = one(self._conn, self._query(query))
        return waiting, tokens

    def check_earlier_counts(self) -> None:
        """A budget means little if two tokenizers have filled the column."""
        query = """SELECT {text}, ({chat})::text, {tokens} FROM {table} t
                   WHERE {tokens} IS NOT NULL AND octet_length({text}) < 100000 LIMIT {rows}"""
        rows = self._conn.execute(self._query(query, rows=_CHECKED_ROWS)).fetchall()
        counts = self._measure.apart().counts(rows)
        if wrong := sum(row[2] != count for row, count in zip(rows, counts, strict=True)):
            note(
                f'warning: {wrong} of {len(rows)} earlier counts checked in "{self._column}" '
                "are not this tokenizer's; --recount replaces them all"
            )

    def fill(self, pages: sql.Composable, bar: Any) -> int:
        query = """
            SELECT {text}, ({chat})::text, tableoid, ctid::text, hashtext({text}) FROM {table} t
            WHERE {pages} AND {tokens} IS NULL AND {text} IS NOT NULL AND {wanted}"""
        filled = 0
        with self._conn.transaction(), self._conn.cursor("uncounted", binary=True) as rows:
            timeouts.lift(self._conn, timeouts.IDLE)
            for setting in ("enable_seqscan", "enable_mergejoin", "jit"):
                self._conn.execute(f"SET LOCAL {setting} = off")
            rows.execute(self._query(query, pages=pages))
            self._conn.execute("SET LOCAL citus.propagate_set_commands = local")
            self._conn.execute("SET LOCAL enable_nestloop = off")
            for batch in batched(rows, lambda row: len(row[0])):
                counts = zip(batch, self._measure.counts(batch), strict=True)
                filled += self._write([(*row[2:], count) for row, count in counts])
                bar.update(len(batch))
        return filled

    def _write(self, counts: list[tuple[Any, ...]]) -> int:
        # The hash keeps a count from another text at that place, as on another server.
        query = """
            UPDATE {table} t SET {tokens} = c.tokens
            FROM unnest({tables}::oid[], {places}::tid[], {hashes}::integer[], {counts}::integer[])
                 c (relation, place, hash, tokens)
            WHERE t.ctid = ANY ({places}::tid[]) AND t.tableoid = c.relation AND t.ctid = c.place
              AND hashtext(t.{text}) IS NOT DISTINCT FROM c.hash AND c.tokens IS NOT NULL"""
        # psycopg takes longer to write a list than the tokenizer takes for a short row.
        columns = (json.dumps(column) for column in zip(*counts, strict=True))
        columns = (f"{{{column[1:-1]}}}" for column in columns)
        values = dict(zip(("tables", "places", "hashes", "counts"), columns, strict=True))
        return self._conn.execute(self._query(query, **values)).rowcount
