"""Tells whether a table's rows are chats that `load` stored."""

from psycopg import sql

from pg_curate import chat_turns
from pg_curate.database import Connection, Relation

_SAMPLE_ROWS = 100

CHAT = sql.SQL("coalesce({})").format(
    sql.SQL(", ").join(
        sql.SQL(
            "CASE WHEN pg_catalog.jsonb_typeof(meta -> {0} -> 0) = 'object'"
            " AND pg_catalog.jsonb_typeof(meta -> {0}) = 'array' THEN meta -> {0} END"
        ).format(name)
        for name in chat_turns.FIELDS
    )
)
"""A row's chat, or NULL, in a relation that has the column `meta`."""


def stored_in(conn: Connection, table: Relation) -> bool:
    """Tell whether any text was made from its row's chat, as an article with comments is not.

    Ask this of a chain's source, whose texts no step has edited.
    """
    if table.columns.get("meta") != "jsonb" or "text" not in table.columns:
        return False
    query = sql.SQL("SELECT text::text, {0} FROM {1} WHERE {0} IS NOT NULL LIMIT {2}")
    rows = conn.execute(query.format(CHAT, table.identifier, _SAMPLE_ROWS))
    return any(chat_turns.is_made_from(text, chat) for text, chat in rows if text)
