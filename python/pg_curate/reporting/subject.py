"""One step of a chain, as the parts of the report ask about it."""

from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from pg_curate import database
from pg_curate.database import Connection, Relation, Selection

READ_CHARS = 100_000
"""How much of a document is quoted or scored again, so that none sets the report's cost."""
SAMPLED_DOCUMENTS = 2000


@dataclass
class Subject:
    conn: Connection
    selection: Selection
    arguments: dict[str, Any]
    summary: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    def has(self, column: str) -> bool:
        return column in self.selection.decisions.columns

    def query(self, text: str, **more: Any) -> sql.Composed:
        """Fill in {source}, {output}, {decisions}, {id}, {text}, {oid} and {chars}."""
        selection = self.selection
        return sql.SQL(text).format(
            source=selection.source.identifier,
            output=selection.output.identifier,
            decisions=selection.decisions.identifier,
            id=sql.Identifier(selection.id_column),
            text=sql.Identifier(selection.text_column),
            oid=selection.output.oid,
            chars=READ_CHARS,
            **more,
        )

    def rows(self, text: str, **more: Any) -> list[tuple[Any, ...]]:
        return self.conn.execute(self.query(text, **more)).fetchall()

    def find(self, argument: str) -> Relation | None:
        """Return the relation that an argument names, or note that it is gone."""
        name = self.arguments.get(argument)
        relation = database.find(self.conn, name) if name else None
        note = f"{name} is gone, so what it would show is left out."
        if name and relation is None and note not in self.notes:
            self.notes.append(note)
        return relation

    def texts(self, keys: list[Any]) -> dict[Any, str]:
        """Return the start of each of these documents that is still as it was judged."""
        query = """
            SELECT d.id, left(s.{text}, {chars}) FROM {decisions} d
            JOIN (SELECT {id} AS id, {text} FROM {source} WHERE {id} = ANY ({keys})) s USING (id)
            WHERE d.id = ANY ({keys}) AND (curate.text_hash(s.{text}) = d.text_hash) IS TRUE"""
        return dict(self.rows(query, keys=keys)) if keys else {}

    def lines(self, condition: str = "true") -> sql.Composed:
        """Select (id, line, kept) for the lines of a random sample of the documents."""
        # Cutting the ranges down once spares every line a read of the whole stored value.
        query = f"""
            WITH sampled AS MATERIALIZED (
                SELECT d.id, d.kept, left(s.{{text}}, {{chars}}) AS text,
                       d.removed_lines * int4multirange(int4range(1, {{chars}} + 2)) AS removed
                FROM (SELECT id, kept, text_hash, removed_lines FROM {{decisions}}
                      WHERE {condition} ORDER BY md5(id::text) LIMIT {SAMPLED_DOCUMENTS}) d
                JOIN {{source}} s ON s.{{id}} = d.id
                WHERE (curate.text_hash(s.{{text}}) = d.text_hash) IS TRUE)
            SELECT id, line, kept AND (removed @> number::integer) IS NOT TRUE AS kept
            FROM sampled, string_to_table(text, chr(10)) WITH ORDINALITY lines (line, number)"""
        return self.query(query)

    def target_texts(self, keys: list[str]) -> dict[str, str]:
        """Return the text of the target's rows that `matched_ids` names."""
        target = self.find("target")
        key = self.arguments.get("target_id_column") or "id"
        columns = self.arguments.get("target_columns") or ["text"]
        if target is None or not {key, *columns} <= set(target.columns):
            return {}
        query = """SELECT {key}::text, left(concat_ws(chr(10), {columns}), {chars}) FROM {target}
                   WHERE {key}::text = ANY ({keys}::text[])"""
        names = sql.SQL(", ").join(map(sql.Identifier, columns))
        return dict(
            self.rows(
                query, key=sql.Identifier(key), columns=names, target=target.identifier, keys=keys
            )
        )
