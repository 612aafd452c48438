"""A corpus's rows, from a relation or from exported files."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import sql

from pg_curate import database
from pg_curate.errors import CurateError

Name = str | os.PathLike[str]
# The key, the text, the column of spans if one is named, and the spans that prune masked.
Fields = tuple[Any, Any, Any, Any]

_FILE_NAME = re.compile(
    r'(?!.*"$).*(/.*|\.(jsonl|ndjson|json|parquet|csv|manifest)(\.gz|\.zstd?)?)', re.IGNORECASE
)


def is_file(name: Name) -> bool:
    """Tell a file from a relation by the name alone, so that the working folder has no say."""
    return not isinstance(name, str) or _FILE_NAME.fullmatch(name) is not None


def names_files(names: Sequence[str]) -> bool:
    return len(names) > 1 or is_file(names[0])


def read_relation(
    dsn: str | None, name: str, id_column: str, text_column: str, spans_column: str | None
) -> Iterator[Fields]:
    """Stream the rows in key order, on one snapshot."""
    with database.connect(dsn) as conn, conn.transaction():
        corpus = database.resolve(conn, name)
        corpus.require(id_column, text_column, *filter(None, [spans_column]))
        query = sql.SQL("SELECT {}, {}, {}, {} FROM {} c ORDER BY 1").format(
            sql.Identifier(id_column),
            sql.Identifier(text_column),
            sql.Identifier(spans_column) if spans_column else sql.NULL,
            _masked_spans(conn, corpus, text_column),
            corpus.identifier,
        )
        with conn.cursor("corpus") as cursor:
            cursor.itersize = 500
            yield from cursor.execute(query)


def _masked_spans(
    conn: database.Connection, corpus: database.Relation, text_column: str
) -> sql.Composable:
    """Build the expression for all that the operations behind `corpus` masked in its row c."""
    # The hash sets aside the spans of a text that a later operation edited.
    lookup = sql.SQL(
        "coalesce((SELECT d.masked_spans FROM {} d"
        " WHERE d.id = c.{} AND d.text_hash = curate.text_hash(c.{})), '{{}}')"
    )
    lookups = [
        lookup.format(
            step.decisions.identifier, *map(sql.Identifier, (step.id_column, text_column))
        )
        for step in (database.chain(conn, corpus) if database.has_extension(conn) else [])
        if "masked_spans" in step.decisions.columns
    ]
    return sql.SQL(" + ").join(lookups) if lookups else sql.NULL


def read_files(
    names: Sequence[Name], id_column: str, text_column: str, spans_column: str | None
) -> Iterator[Fields]:
    # Imported here because pyarrow is slow to load, and relations do without it.
    from pg_curate.files import expand, read_records

    for path in expand([os.fspath(name) for name in names]):
        for record in read_records(path):
            for field in filter(None, (id_column, text_column, spans_column)):
                if field not in record:
                    found = ", ".join(record)
                    raise CurateError(f'{path} has no field "{field}"; its fields are {found}')
            spans = record[spans_column] if spans_column else None
            yield record[id_column], record[text_column], spans, record.get("masked_spans")
