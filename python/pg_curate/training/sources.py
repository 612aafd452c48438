"""One rank's share of a corpus's rows, from a relation or from exported files."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from psycopg import sql

from pg_curate import database, freshness
from pg_curate.tokens.stored_chats import chat_source
from pg_curate.training.corpus import Corpus, names_files
from pg_curate.training.facts import MARKS
from pg_curate.training.records import RecordSource
from pg_curate.training.rows import Dealt, Row
from pg_curate.training.stored import Stored, checked_row, refuse_text_flags

# For each effect that training follows: a query of the rows that have it, and its columns.
_MARKS = {
    "repeats_rows": ("SELECT * FROM curate.copies({oid}::oid::regclass, {id})", ["copies"]),
    "masks_spans": (
        "SELECT * FROM curate.masks({oid}::oid::regclass, {id}, {text})",
        ["masked_spans"],
    ),
    "weighs_spans": (
        "SELECT id, array_agg(span) AS weighted_spans, array_agg(weight) AS weights"
        " FROM curate.loss_weights({oid}::oid::regclass, {id}, {text}) GROUP BY id",
        ["weighted_spans", "weights"],
    ),
}


class RelationSource:
    """Deals a relation's rows to the ranks in key order. The server sends only this rank's."""

    def __init__(
        self, conn: database.Connection, relation: database.Relation, corpus: Corpus
    ) -> None:
        self._conn, self._corpus = conn, corpus
        relation.require(corpus.id_column, corpus.text_column, *filter(None, [corpus.spans_column]))
        if corpus.find_facts:
            database.require_extension(conn)
        steps = database.chain(conn, relation) if database.has_extension(conn) else []
        chats = chat_source(conn, relation, steps, corpus.chat, corpus.text_column)
        self._read_chat = chats.chat if chats else None
        columns: dict[str, sql.Composable] = dict.fromkeys(Stored._fields, sql.NULL)
        columns["id"] = sql.Identifier("c", corpus.id_column)
        columns["text"] = sql.Identifier("c", corpus.text_column)
        columns["copies"] = sql.SQL("1")
        if corpus.spans_column:
            columns["spans"] = sql.Identifier("c", corpus.spans_column)
        if chats:
            refuse_text_flags(corpus)
            columns["chat"] = chats.sql("c")
        kinds = {effect.kind for step in steps for effect in step.effects}
        joins = []
        for kind, (query, names) in _MARKS.items():
            if kind in kinds and (corpus.facts is not False or kind == "repeats_rows"):
                marks = sql.SQL(query).format(
                    oid=relation.oid, id=corpus.id_column, text=corpus.text_column
                )
                join = sql.SQL("LEFT JOIN ({0}) {1} ON {1}.id = {2}::text")
                joins.append(join.format(marks, sql.Identifier(kind), columns["id"]))
                columns |= {name: sql.Identifier(kind, name) for name in names}
        columns["copies"] = sql.SQL("coalesce({}, 1)").format(columns["copies"])
        self._rows = sql.SQL("SELECT {} FROM {} c {} WHERE {}::text <> ''").format(
            sql.SQL(", ").join(value + sql.SQL(f" AS {name}") for name, value in columns.items()),
            relation.identifier,
            sql.SQL(" ").join(joins),
            columns["text"],
        )
        self._spans = sql.SQL("curate.find_facts(text::text)" if corpus.find_facts else "spans")

    def _row(self, fields: Any) -> Row:
        return checked_row(Stored(*fields), self._corpus, self._read_chat)

    def _stream(self, query: sql.Composed) -> Generator[tuple[Any, ...], None, None]:
        with self._conn.cursor("corpus") as cursor:
            cursor.itersize = 500
            yield from cursor.execute(query)

    def share(self, rank: int, ranks: int) -> Iterator[Dealt]:
        # A row's copies take the places from `before` on, and place p goes to rank p % ranks.
        query = sql.SQL("""
            SELECT id, text, {spans}, masked_spans, weighted_spans, weights, chat,
                   own, before % {ranks} = {rank}
            FROM (SELECT *, sum(copies) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING)::bigint
                            - copies AS before
                  FROM ({rows}) rows) placed,
                 LATERAL (SELECT (before + copies + {shift}) / {ranks}
                                 - (before + {shift}) / {ranks} AS own) dealt
            WHERE own > 0 ORDER BY id
        """).format(
            spans=self._spans, rows=self._rows, rank=rank, ranks=ranks, shift=ranks - 1 - rank
        )
        for *fields, copies, first in self._stream(query):
            yield Dealt(self._row(fields), copies, first)

    def total(self) -> int:
        """Count the rows of all ranks, with their copies."""
        query = sql.SQL("SELECT coalesce(sum(copies), 0) FROM ({}) rows").format(self._rows)
        return int(database.one(self._conn, query)[0])

    def has_facts(self) -> bool:
        """Tell whether any rank has a fact, fetching only rows that may hold one."""
        likely: sql.Composable = sql.SQL("{}::text NOT IN ('{{}}', '[]')").format(self._spans)
        if not self._corpus.find_facts and not self._corpus.spans_column:
            tests = (sql.SQL("strpos(text::text, {}) > 0").format(mark) for mark in MARKS)
            likely = sql.SQL(" OR ").join(tests)
        query = sql.SQL("SELECT id, text, {} FROM ({}) rows WHERE {}")
        rows = self._stream(query.format(self._spans, self._rows, likely))
        with closing(rows):
            return any(self._row(fields).spans for fields in rows)


def require_fresh(corpus: Corpus, allow_changed: bool, option: str = "--allow-changed") -> None:
    """Refuse an output that is out of date. Files were checked when they were exported."""
    if names_files(corpus.names):
        return
    with database.connect(corpus.dsn) as conn, database.reading(conn, str(corpus)) as relation:
        steps = database.chain(conn, relation) if database.has_extension(conn) else []
        freshness.require_fresh(conn, steps, allow_changed, option)


def files_of(corpus: Corpus) -> list[Path]:
    # Imported here because pyarrow is slow to load, and relations do without it.
    from pg_curate.files import expand

    return expand([os.fspath(name) for name in corpus.names])


@contextmanager
def opened(corpus: Corpus) -> Iterator[RelationSource | RecordSource]:
    """Open a corpus. All that is read from a relation is read on one snapshot."""
    if names_files(corpus.names):
        yield RecordSource.of_files(files_of(corpus), corpus)
        return
    with database.connect(corpus.dsn) as conn, database.reading(conn, str(corpus)) as relation:
        # A cursor is otherwise planned to start fast, though it is read to its end.
        conn.execute("SET LOCAL cursor_tuple_fraction = 1")
        yield RelationSource(conn, relation, corpus)
