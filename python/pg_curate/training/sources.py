"""One rank's share of a corpus's rows, from a relation or from exported files."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from psycopg import sql

from pg_curate import database
from pg_curate.errors import CurateError
from pg_curate.training.facts import MARKS
from pg_curate.training.rows import Row, checked_row

Name = str | os.PathLike[str]

# Where `pg-curate export --find-facts` writes them.
_FOUND_FACTS = "facts"
_FILE_NAME = re.compile(
    r'(?!.*"$).*(/.*|\.(jsonl|ndjson|json|parquet|csv|manifest)(\.gz|\.zstd?)?)', re.IGNORECASE
)


def is_file(name: Name) -> bool:
    """Tell a file from a relation by the name alone, so that the working folder has no say."""
    return not isinstance(name, str) or _FILE_NAME.fullmatch(name) is not None


def names_files(names: Sequence[Name]) -> bool:
    return len(names) != 1 or is_file(names[0])


@dataclass(frozen=True)
class Corpus:
    """Where the rows are, and how their facts are known."""

    names: Sequence[Name]
    dsn: str | None = None
    id_column: str = "id"
    text_column: str = "text"
    spans_column: str | None = None
    facts: bool | None = None
    find_facts: bool = False

    def __post_init__(self) -> None:
        if self.find_facts and (self.spans_column or self.facts is False):
            raise CurateError("--find-facts goes with neither --spans-column nor --no-facts")

    def __str__(self) -> str:
        return " ".join(map(str, self.names))

    def row(self, key: Any, text: Any, spans: Any, masked: Any) -> Row:
        listed = self.find_facts or self.spans_column is not None
        return checked_row(key, text, spans, masked, listed=listed, facts=self.facts is not False)


class Dealt(NamedTuple):
    """A row, and how many of its copies fell to this rank."""

    row: Row
    copies: int = 1
    first: bool = True
    """Whether its first copy is among them, which makes this the one rank to score it."""


class RelationSource:
    """Deals a relation's rows to the ranks in key order. The server sends only this rank's."""

    def __init__(
        self, conn: database.Connection, relation: database.Relation, corpus: Corpus
    ) -> None:
        self._conn, self._corpus = conn, corpus
        relation.require(corpus.id_column, corpus.text_column, *filter(None, [corpus.spans_column]))
        if corpus.find_facts:
            database.require_current(conn)
        columns: dict[str, sql.Composable] = {
            "id": sql.Identifier("c", corpus.id_column),
            "text": sql.Identifier("c", corpus.text_column),
            "spans": sql.Identifier("c", corpus.spans_column) if corpus.spans_column else sql.NULL,
            "masked": sql.NULL,
            "copies": sql.SQL("1"),
        }
        joins = []
        if database.has_extension(conn) and database.chain(conn, relation):
            joins.append(_join("copies", relation, corpus.id_column))
            columns["copies"] = sql.SQL("coalesce(copies.copies, 1)")
            if corpus.facts is not False:
                joins.append(_join("masks", relation, corpus.id_column, corpus.text_column))
                columns["masked"] = sql.SQL("masks.masked_spans")
        self._rows = sql.SQL(
            "SELECT {id} AS id, {text} AS text, {spans} AS spans, {masked} AS masked,"
            " {copies} AS copies FROM {relation} c {joins} WHERE {text}::text <> ''"
        ).format(**columns, relation=relation.identifier, joins=sql.SQL(" ").join(joins))
        self._spans = sql.SQL("curate.find_facts(text::text)" if corpus.find_facts else "spans")

    def _stream(self, query: sql.Composed) -> Generator[tuple[Any, ...], None, None]:
        with self._conn.cursor("corpus") as cursor:
            cursor.itersize = 500
            yield from cursor.execute(query)

    def share(self, rank: int, ranks: int) -> Iterator[Dealt]:
        # A row's copies take the places from `before` on, and place p goes to rank p % ranks.
        query = sql.SQL("""
            SELECT id, text, {spans}, masked, own, before % {ranks} = {rank}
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
            yield Dealt(self._corpus.row(*fields), copies, first)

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
        query = sql.SQL("SELECT id, text, {}, NULL FROM ({}) rows WHERE {}")
        rows = self._stream(query.format(self._spans, self._rows, likely))
        with closing(rows):
            return any(self._corpus.row(*fields).spans for fields in rows)


def _join(function: str, relation: database.Relation, *columns: str) -> sql.Composed:
    """Join what a function of the extension says about each row c. The first column is the key."""
    return sql.SQL(
        "LEFT JOIN curate.{0}({1}::oid::regclass, {2}) {0} ON {0}.id = c.{3}::text"
    ).format(
        sql.Identifier(function),
        relation.oid,
        sql.SQL(", ").join(columns),
        sql.Identifier(columns[0]),
    )


class FileSource:
    """Deals the rows of files to the ranks in turn. An export has written out the copies."""

    def __init__(self, paths: Sequence[Path], corpus: Corpus) -> None:
        self._paths, self._corpus = paths, corpus
        self._total = 0

    def _records(self) -> Iterator[tuple[Any, ...]]:
        from pg_curate.files import read_records

        corpus = self._corpus
        spans = _FOUND_FACTS if corpus.find_facts else corpus.spans_column
        for path in self._paths:
            for record in read_records(path):
                for field in filter(None, (corpus.id_column, corpus.text_column, spans)):
                    if field not in record:
                        advice = f"its fields are {', '.join(record)}"
                        if corpus.find_facts and field == spans:
                            advice = "write it with pg-curate export --find-facts"
                        raise CurateError(f'{path} has no field "{field}"; {advice}')
                if (text := record[corpus.text_column]) not in (None, ""):
                    listed = record[spans] if spans else None
                    yield record[corpus.id_column], text, listed, record.get("masked_spans")

    def share(self, rank: int, ranks: int) -> Iterator[Dealt]:
        for place, fields in enumerate(self._records()):
            self._total = place + 1
            if place % ranks == rank:
                yield Dealt(self._corpus.row(*fields))

    def total(self) -> int:
        """Return how many rows `share` came across."""
        return self._total

    def has_facts(self) -> bool:
        return any(self._corpus.row(*fields).spans for fields in self._records())


def files_of(corpus: Corpus) -> list[Path]:
    # Imported here because pyarrow is slow to load, and relations do without it.
    from pg_curate.files import expand

    return expand([os.fspath(name) for name in corpus.names])


@contextmanager
def opened(corpus: Corpus) -> Iterator[RelationSource | FileSource]:
    """Open a corpus. All that is read from a relation is read on one snapshot."""
    if names_files(corpus.names):
        yield FileSource(files_of(corpus), corpus)
        return
    with database.connect(corpus.dsn) as conn, database.reading(conn, str(corpus)) as relation:
        # A cursor is otherwise planned to start fast, though it is read to its end.
        conn.execute("SET LOCAL cursor_tuple_fraction = 1")
        yield RelationSource(conn, relation, corpus)
