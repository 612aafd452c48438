"""Decides whether a relation's rows are read as chats, and where their turns are."""

from dataclasses import dataclass
from typing import Any

from psycopg import sql
from psycopg.sql import Composable

from pg_curate import chat_turns
from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError
from pg_curate.loading import stored_chats
from pg_curate.tokens.chats import Chat, chat_from


@dataclass(frozen=True)
class ChatSource:
    column: str
    field: str | None
    """The field of `meta` that every row must have. With None, a row may be plain text."""

    def sql(self, alias: str | None = None) -> Composable:
        """Return the jsonb to give to `chat`, which is NULL for a row that has no turns."""
        column = sql.Identifier(*filter(None, (alias, self.column)))
        value = sql.SQL("pg_catalog.to_jsonb({})").format(column)
        if self.column != "meta":
            return sql.SQL("nullif({}, 'null')").format(value)
        names = [self.field] if self.field else list(chat_turns.FIELDS)
        return sql.SQL("CASE WHEN {0} ?| {1}::text[] THEN {0} END").format(value, names)

    def chat(self, value: Any) -> Chat | None:
        """Return None for a row of plain text, and raise ValueError for one that is neither."""
        return chat_from(value, self.field)


def chat_source(
    conn: Connection,
    relation: Relation,
    steps: list[Selection],
    wanted: str | bool | None,
    text_column: str = "text",
) -> ChatSource | None:
    """Follow --chat, --no-chat, or with None, what `load` stored."""
    if wanted is False or (wanted is None and not _loaded(conn, relation, steps, text_column)):
        return None
    field = wanted if isinstance(wanted, str) else None
    names = [field] if field else ["meta", *chat_turns.FIELDS]
    for source in (
        *(ChatSource(name, None if name == "meta" else name) for name in names),
        *([ChatSource("meta", field)] if field else []),
    ):
        if source.column in relation.columns and (wanted is None or _any(conn, relation, source)):
            for step in steps:
                _check_edits(conn, relation, source, step)
            return source
    if wanted is None:
        return None
    where = f'"{field}"' if field else " or ".join(chat_turns.FIELDS)
    raise CurateError(
        f"no row of {relation.label} has a chat in {where}, as a column or in meta; "
        "--chat FIELD names another"
    )


def _loaded(conn: Connection, relation: Relation, steps: list[Selection], text: str) -> bool:
    if text != "text" or "meta" not in relation.columns:
        return False
    tables = [step.source for step in steps if not step.after] or [relation]
    # A role that may read only the output has its texts to go by.
    readable = "SELECT pg_catalog.has_table_privilege(%s::oid, 'SELECT')"
    return any(
        stored_chats.stored_in(conn, table if one(conn, readable, [table.oid])[0] else relation)
        for table in tables
    )


def _any(conn: Connection, relation: Relation, source: ChatSource) -> bool:
    query = sql.SQL("SELECT EXISTS (SELECT FROM {} WHERE {} IS NOT NULL)")
    return bool(one(conn, query.format(relation.identifier, source.sql()))[0])


def _check_edits(conn: Connection, relation: Relation, source: ChatSource, step: Selection) -> None:
    """A step edits the text, and the turns would bring back what it took out."""
    lines, spans = map(step.column, ("removes_lines", "replaces_spans"))
    if lines and _edited(conn, relation, source, step, "NOT isempty({})", lines):
        raise CurateError(
            f"{step.output.label} removed lines from chats, whose turns still have them; "
            "spare the chats with only_where, or read them as plain text with --no-chat"
        )
    untouched = step.source.columns.keys() - {effect.target for effect in step.effects}
    if (
        spans
        and source.column in untouched
        and _edited(conn, relation, source, step, "cardinality({}) > 0", spans)
    ):
        raise CurateError(
            f"{step.output.label} replaced spans in the text of chats, but not in "
            f'"{source.column}"; keep the turns in meta, or read plain text with --no-chat'
        )


def _edited(
    conn: Connection,
    relation: Relation,
    source: ChatSource,
    step: Selection,
    test: str,
    column: str,
) -> bool:
    """Tell whether any chat has a decision whose column passes the test."""
    query = sql.SQL(f"SELECT FROM {{1}} d WHERE kept AND {test.format('{0}')}").format(
        sql.Identifier(column), step.decisions.identifier
    )
    if step.id_column in relation.columns:
        query += sql.SQL(
            " AND d.id::text IN (SELECT {}::text FROM {} WHERE {} IS NOT NULL)"
        ).format(sql.Identifier(step.id_column), relation.identifier, source.sql())
    return bool(one(conn, sql.SQL("SELECT EXISTS ({})").format(query))[0])
