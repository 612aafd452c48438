"""A filter's rules, and what they measured in a document that broke them."""

import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql

from pg_curate.reporting.subject import Subject

# Users' conditions are never run again. Only these calls in them are, on the text alone.
_CALL = re.compile(
    r"\b(?P<function>quality|count_words|line_breaks|symbol_chars|prose_chars|length)"
    r"\((?P<column>\w+)(?:,\s*'(?P<tokenizer>\w+)')?\)(?:\)\.(?P<field>\w+))?"
)


def conditions(subject: Subject) -> dict[str, str]:
    """Return each rule's condition. A rule of several presets has all of theirs."""
    query = """SELECT rule, string_agg(DISTINCT condition, ' OR ') FROM curate.presets()
               WHERE preset = ANY ({presets}::text[]) GROUP BY rule"""
    presets = subject.rows(query, presets=subject.arguments.get("presets") or [])
    return dict(presets) | (subject.arguments.get("drop_if") or {})


def measured(subject: Subject, key: Any, condition: str) -> dict[str, Any]:
    """Return a document's value for each measure and plain column that a condition names."""
    values: dict[str, sql.Composable] = {}
    text = subject.selection.text_column
    for call in _CALL.finditer(condition):
        if call["column"] in ("text", text):
            values[call["field"] or call["function"]] = _call(text, **call.groupdict())
    named = set(re.findall(r"\w+", condition)) - {text}
    for name, kind in subject.selection.source.columns.items():
        if name in named and kind not in ("json", "jsonb", "bytea"):
            values[name] = sql.Identifier(name)
    query = "SELECT {values} FROM {source} WHERE {id} = {key}"
    # What looks like a call may stand in a comment.
    with suppress(psycopg.ProgrammingError, psycopg.DataError), subject.conn.transaction():
        for row in subject.rows(query, values=sql.SQL(", ").join(values.values()), key=key):
            return dict(zip(values, row, strict=True))
    return {}


def _call(text: str, **call: str | None) -> sql.Composable:
    function = str(call["function"])
    name = sql.Identifier("pg_catalog" if function == "length" else "curate", function)
    tokenizer = [sql.Literal(call["tokenizer"])] if call["tokenizer"] else []
    value = sql.SQL("{}({})").format(name, sql.SQL(", ").join([sql.Identifier(text), *tokenizer]))
    return (
        sql.SQL("({}).{}").format(value, sql.Identifier(call["field"])) if call["field"] else value
    )
