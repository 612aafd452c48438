"""A few documents for each reason, each beside the text that it was compared with, if any."""

from dataclasses import dataclass
from typing import Any

from psycopg import sql
from psycopg.rows import dict_row

from pg_curate.reporting import excerpts, rules
from pg_curate.reporting.excerpts import Piece
from pg_curate.reporting.subject import Subject

_PER_REASON = 3
_READ = 1000
"""Of the ranges or items in one value."""
_ITEMS = 8
_EDITS = ("removes_lines", "replaces_spans", "masks_spans", "weighs_spans")
_NOT_DETAILS = ("id", "kept", "reason", "text_hash", "inputs_hash", "group_hash")


@dataclass(frozen=True)
class Example:
    id: str
    details: dict[str, Any]
    pieces: list[Piece]
    legend: str = ""
    is_lines: bool = False
    beside: tuple[str, list[Piece]] | None = None
    """A caption, and the other text."""


def examples(subject: Subject, reason: str) -> list[Example]:
    """Draw by a hash of the key, so that the same selection always shows the same documents."""
    query = """
        SELECT {columns} FROM {decisions}
        WHERE id = ANY (ARRAY(SELECT id FROM {decisions} WHERE reason = {reason}
                              ORDER BY {unedited} md5(id::text) LIMIT {count}))
        ORDER BY md5(id::text)"""
    columns = subject.selection.decisions.columns
    edits = filter(None, map(subject.selection.column, _EDITS))
    filled = subject.query(
        query,
        columns=sql.SQL(", ").join(
            _bounded(name, kind) for name, kind in columns.items() if kind != "bytea"
        ),
        reason=reason,
        unedited=sql.Composed([sql.SQL("{} = '{{}}',").format(sql.Identifier(e)) for e in edits]),
        count=_PER_REASON,
    )
    rows = subject.conn.cursor(row_factory=dict_row).execute(filled).fetchall()
    keys = [key for row in rows for key in (row["id"], row.get("duplicate_of")) if key is not None]
    texts = subject.texts(keys)
    return [_example(subject, row, texts) for row in rows if row["id"] in texts]


def _bounded(name: str, kind: str) -> sql.Composed:
    """Select no more of a column than can be shown."""
    value = "{0}"
    if kind in ("int4multirange", "int4range[]"):
        value = f"ARRAY(SELECT ARRAY[lower(r), upper(r)] FROM unnest({{0}}) r LIMIT {_READ})"
    elif kind.endswith("[]"):
        value = f"{{0}}[:{_READ}]::text[]"
    return sql.SQL(f"{value} AS {{0}}").format(sql.Identifier(name))


def _example(subject: Subject, row: dict[str, Any], texts: dict[Any, str]) -> Example:
    key, text = str(row["id"]), texts[row["id"]]
    edits = [effect for kind in _EDITS for effect in subject.effects(kind)]
    hidden = {*_NOT_DETAILS, *(column for effect in edits for column in effect.columns)}
    if subject.privacy.searches:
        hidden.add("matched")  # In bare words, what is private cannot be told.
    details = {
        name: _detail(name, value)
        for name, value in row.items()
        if name not in hidden and value not in (None, [])
    }
    for effect in edits:
        if effect.target is None and row["kept"] and row[effect.columns[0]]:
            return _edited(key, details, text, effect.kind, *map(row.get, effect.columns))
    if (original := texts.get(row.get("duplicate_of"))) not in (None, text):
        assert original is not None
        ours, theirs = _differences(text, original)
        beside = f"id {row['duplicate_of']}, which stays", theirs
        return Example(key, details, ours, "words that differ are marked", beside=beside)
    if row.get("matched") or row.get("matched_ids"):
        return _leak(subject, key, details, text, row)
    if row.get("rules") and (condition := rules.conditions(subject).get(row["reason"])):
        values = rules.measured(subject, row["id"], condition)
        spans = next(filter(None, (excerpts.repeated(text, name) for name in values)), [])
        legend = "what repeats is marked" if spans else ""
        return Example(key, values | details, excerpts.marked(text, spans), legend)
    return Example(key, details, excerpts.marked(text, []))


def _edited(
    key: str, details: dict[str, Any], text: str, kind: str, spans: Any, values: Any = None
) -> Example:
    if kind == "removes_lines":
        pieces = excerpts.without_lines(text, spans)
        return Example(key, details, pieces, "removed lines are struck out", is_lines=True)
    if kind == "replaces_spans":
        pieces = excerpts.replaced(text, spans, values)
        return Example(key, details, pieces, "placeholders are marked")
    if kind == "weighs_spans":
        heavy = [span for span, weight in zip(spans, values, strict=True) if float(weight) > 1]
        legend = "spans that weigh more than 1 are marked"
        return Example(key, details, excerpts.marked(text, heavy), legend)
    return Example(key, details, excerpts.marked(text, spans), "masked spans are marked")


def _detail(name: str, value: Any) -> Any:
    if isinstance(value, list):
        items = list(dict.fromkeys(map(str, value)))
        return ", ".join(items[:_ITEMS]) + ", …" * (len(items) > _ITEMS)
    return str(value) if name == "duplicate_of" else value  # A key is not a quantity.


def _differences(text: str, other: str) -> tuple[list[Piece], list[Piece]]:
    ours, theirs = excerpts.compare(text, other)[1], excerpts.compare(other, text)[1]
    # Up to the first difference the two have the same words, so one position suits both.
    focus = min((spans[0][0] for spans in (ours, theirs) if spans), default=0)
    return (
        excerpts.marked(text, ours, min(focus, len(text))),
        excerpts.marked(other, theirs, min(focus, len(other))),
    )


def _leak(
    subject: Subject, key: str, details: dict[str, Any], text: str, row: dict[str, Any]
) -> Example:
    """Show the document beside the target's row that it holds most of."""
    items = subject.target_texts(row.get("matched_ids") or [])
    quoted, beside = row.get("matched") or "", None
    if items:
        name = excerpts.most_shared(text, items)
        quoted, beside = items[name], (f"target row {name}", excerpts.marked(items[name], []))
    shared = excerpts.compare(text, quoted)[0]
    longest = max(shared, key=lambda span: span[1] - span[0], default=(0, 0))
    pieces = excerpts.marked(text, shared, longest[0])
    return Example(key, details, pieces, "the target's words are marked", beside=beside)
