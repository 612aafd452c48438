"""A few documents for each reason, cut down to the parts that show the decision."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from psycopg import sql
from psycopg.rows import dict_row

from pg_curate.database import Connection, Selection

_PER_REASON = 3
_READ_CHARS = 100_000
_LINE_CHARS = 240
_TEXT_CHARS = 420
_LINES = 8
_DETAILS = ("score", "keep_probability", "duplicate_of", "matched", "words_in", "words_out")

Piece = tuple[str, bool]
"""Some text, and whether the operation took it out or acted on it."""


@dataclass(frozen=True)
class Example:
    id: str
    details: dict[str, Any]
    pieces: list[Piece]
    is_lines: bool


def examples(conn: Connection, step: Selection, reason: str) -> list[Example]:
    """Draw by a hash of the key, so that the same selection always shows the same documents."""
    query = sql.SQL("""
        SELECT d.*, (SELECT left({text}, {chars}) FROM {source} s
                     WHERE s.{id} = d.id AND curate.text_hash(s.{text}) = d.text_hash) AS text
        FROM (SELECT * FROM {decisions} WHERE reason = {reason}
              ORDER BY {first} md5(id::text) LIMIT {count}) d""").format(
        text=sql.Identifier(step.text_column),
        id=sql.Identifier(step.id_column),
        chars=_READ_CHARS,
        source=step.source.identifier,
        decisions=step.decisions.identifier,
        reason=reason,
        first=sql.SQL("isempty(masked_spans)," if "masked_spans" in step.decisions.columns else ""),
        count=_PER_REASON,
    )
    rows = conn.cursor(row_factory=dict_row).execute(query).fetchall()
    return [_example(row) for row in rows if row["text"] is not None]


def _example(row: dict[str, Any]) -> Example:
    text = row["text"]
    details = {name: row[name] for name in _DETAILS if row.get(name) is not None}
    if "duplicate_of" in details:
        details["duplicate_of"] = str(details["duplicate_of"])  # A key is not a quantity.
    if row["kept"] and row.get("removed_lines"):
        return Example(str(row["id"]), details, _lines(text, row["removed_lines"]), True)
    spans = [(span.lower, span.upper) for span in row.get("masked_spans") or ()]
    if row.get("matched"):
        words = r"\W*".join(map(re.escape, row["matched"].split()))
        spans = [found.span() for found in [re.search(words, text, re.IGNORECASE)] if found]
    return Example(str(row["id"]), details, _marked(text, spans), False)


def _lines(text: str, removed: Any) -> list[Piece]:
    """Show the lines around the first place where kept and removed ones meet."""
    numbered = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = [(line, any(n in span for span in removed)) for n, line in numbered]
    meeting = next((n for n, (a, b) in enumerate(pairwise(lines)) if a[1] != b[1]), 0)
    start = max(0, meeting - 2)
    return [(_cut(line, _LINE_CHARS), gone) for line, gone in lines[start : start + _LINES]]


def _marked(text: str, spans: list[tuple[int, int]]) -> list[Piece]:
    start = max(0, spans[0][0] - _TEXT_CHARS // 3) if spans else 0
    end = start + _TEXT_CHARS
    edges = [start, *(min(edge, end) for span in spans for edge in span), end]
    pieces = [(text[a:b], n % 2 == 1) for n, (a, b) in enumerate(pairwise(edges)) if text[a:b]]
    return [("…", False)] * (start > 0) + pieces + [("…", False)] * (end < len(text))


def _cut(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + "…"
