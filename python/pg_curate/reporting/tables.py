"""The tables that a step gets for the columns that its decisions have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pg_curate.console import counted
from pg_curate.reporting.subject import SAMPLED_DOCUMENTS, Subject

_SHOWN = 10
_LEAKS = 1000


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    columns: dict[str, str]
    """Each heading, and how its cells read: "name", "prose", "number" or "share"."""
    rows: list[tuple[Any, ...]]


def tables(subject: Subject) -> list[Table]:
    made = (make(subject) for column, make in _BY_COLUMN.items() if subject.has(column))
    return [table for table in made if table.rows]


def _rules(subject: Subject) -> Table:
    query = """
        SELECT rule, count(*), count(*)::float8 / {total},
               count(*) FILTER (WHERE cardinality(rules) = 1),
               count(*) FILTER (WHERE cardinality(rules) = 1)::float8 / {total}
        FROM {decisions}, unnest(rules) rule GROUP BY 1 ORDER BY 2 DESC, 1"""
    return Table(
        "rules",
        "What each rule costs",
        "A document can break several rules. Lifting one brings back those that break it alone.",
        {
            "Rule": "name",
            "Break it": "number",
            "Share": "share",
            "Alone": "number",
            "share": "share",
        },
        subject.rows(query, total=max(subject.summary["rows_in"], 1)),
    )


def _originals(subject: Subject) -> Table:
    query = """SELECT duplicate_of, count(*) FROM {decisions} WHERE duplicate_of IS NOT NULL
               GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"""
    counts = subject.rows(query)
    texts = subject.texts([key for key, _ in counts])
    return Table(
        "originals",
        "Texts with most duplicates",
        "",
        {"Kept id": "name", "Text": "prose", "Documents removed": "number"},
        [(key, texts.get(key), count) for key, count in counts],
    )


def _leaks(subject: Subject) -> Table:
    query = """
        SELECT item, count(*), min(id::text), count(*) OVER ()
        FROM {decisions}, unnest(matched_ids) item GROUP BY 1
        ORDER BY 2 DESC, length(item), item COLLATE "C" LIMIT {shown}"""
    items = subject.rows(query, shown=_LEAKS)
    texts = subject.target_texts([item[0] for item in items])
    total = items[0][3] if items else 0
    return Table(
        "leaks",
        "Benchmark items that leaked",
        f"The removed documents match {counted(total, 'row')} of {subject.arguments.get('target')}."
        + f" These are the {_LEAKS:,} that most documents match." * (total > _LEAKS),
        {"Item": "name", "Text": "prose", "Documents": "number", "Such as id": "name"},
        [(item, texts.get(item), count, holder) for item, count, holder, _ in items],
    )


def _passages(subject: Subject) -> Table:
    query = """SELECT matched, count(*) FROM {decisions} WHERE matched IS NOT NULL
               GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5"""
    columns = {"Text": "prose", "Documents removed": "number"}
    return Table("matched", "Passages matched most often", "", columns, subject.rows(query))


def _removed_lines(subject: Subject) -> Table:
    query = """
        SELECT left(line, 300), count(DISTINCT id) FROM ({lines}) lines
        WHERE NOT kept AND line ~ '\\S' GROUP BY line HAVING count(DISTINCT id) > 1
        ORDER BY 2 DESC, 1 LIMIT {shown}"""
    lines = subject.lines("kept AND NOT isempty(removed_lines)")
    return Table(
        "lines",
        "Lines removed most often",
        f"Counted in up to {SAMPLED_DOCUMENTS:,} random documents of those that were trimmed.",
        {"Line": "prose", "Documents": "number"},
        subject.rows(query, lines=lines, shown=_SHOWN),
    )


def _copies(subject: Subject) -> Table:
    query = """SELECT copies, count(*), sum(copies)::bigint FROM {decisions}
               WHERE kept GROUP BY 1 ORDER BY 1"""
    rows = subject.rows(query)
    total = sum(row[2] for row in rows)
    return Table(
        "copies",
        "Copies",
        f"The output has each document once. An export repeats them, to {counted(total, 'row')}.",
        {"Copies": "name", "Documents": "number", "Rows exported": "number"},
        rows if any(row[0] > 1 for row in rows) else [],
    )


_BY_COLUMN: dict[str, Callable[[Subject], Table]] = {
    "rules": _rules,
    "duplicate_of": _originals,
    "matched_ids": _leaks,
    "matched": _passages,
    "removed_lines": _removed_lines,
    "copies": _copies,
}
