"""One step of a chain, as the parts of the report ask about it."""

from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from pg_curate import database
from pg_curate.database import Connection, Effect, Relation, Selection
from pg_curate.reporting.privacy import Privacy

READ_CHARS = 100_000
"""How much of a document is quoted or scored again, so that none sets the report's cost."""
SAMPLED_DOCUMENTS = 2000
OUT_OF_SCOPE = "out_of_scope"
NUMBERS = ("real", "double precision", "numeric", "integer", "bigint")


@dataclass
class Subject:
    conn: Connection
    selection: Selection
    arguments: dict[str, Any]
    summary: dict[str, Any]
    privacy: Privacy
    notes: list[str] = field(default_factory=list)

    def has(self, column: str) -> bool:
        return column in self.selection.decisions.columns

    def effects(self, kind: str) -> list[Effect]:
        return [effect for effect in self.selection.effects if effect.kind == kind]

    def query(self, text: str, **more: Any) -> sql.Composed:
        """Fill in {source}, {output}, {decisions}, {id}, {text}, {oid} and {chars}.

        {judged} is the decisions on the rows that `only_where` let the operation see.
        """
        selection = self.selection
        return sql.SQL(text).format(
            source=selection.source.identifier,
            output=selection.output.identifier,
            decisions=selection.decisions.identifier,
            judged=sql.SQL("(SELECT * FROM {} WHERE reason <> {}) judged").format(
                selection.decisions.identifier, OUT_OF_SCOPE
            ),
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
        """Return the start of each of these documents that is still as it was judged.

        Their private spans are hidden, so nothing else may read a document in order to quote it.
        """
        if not keys or self.privacy.is_unknown:
            return {}
        has_meta = self.selection.source.columns.get("meta") in ("json", "jsonb")
        query = """
            SELECT d.id, left(s.text, {chars}), {found} FROM {decisions} d
            JOIN (SELECT {id} AS id, {text} AS text, {meta} AS meta FROM {source}
                  WHERE {id} = ANY ({keys})) s USING (id)
            WHERE d.id = ANY ({keys}) AND (curate.text_hash(s.text) = d.text_hash) IS TRUE"""
        rows = self.rows(
            query,
            keys=keys,
            meta=sql.SQL("meta" if has_meta else "NULL"),
            found=self.privacy.spans(sql.SQL("s.text"), sql.SQL("s.meta")),
        )
        return {key: self.privacy.hide(text, found) for key, text, found in rows}

    def lines(self, only_trimmed: bool = False) -> sql.Composed:
        """Select (id, number, line, kept) for the lines of a random sample of the documents."""
        # Cutting the ranges down once spares every line a read of the whole stored value.
        query = """
            WITH sampled AS MATERIALIZED (
                SELECT d.id, d.kept, left(s.{text}, {chars}) AS text,
                       d.removed * int4multirange(int4range(1, {chars} + 2)) AS removed
                FROM (SELECT id, kept, text_hash, {removed} AS removed FROM {judged}
                      WHERE NOT {only_trimmed} OR kept AND NOT isempty({removed})
                      ORDER BY md5(id::text) LIMIT {sampled}) d
                JOIN {source} s ON s.{id} = d.id
                WHERE (curate.text_hash(s.{text}) = d.text_hash) IS TRUE)
            SELECT id, number, line, kept AND (removed @> number::integer) IS NOT TRUE AS kept
            FROM sampled, string_to_table(text, chr(10)) WITH ORDINALITY lines (line, number)"""
        removed = sql.Identifier(self.selection.column("removes_lines") or "")
        return self.query(
            query, removed=removed, only_trimmed=only_trimmed, sampled=SAMPLED_DOCUMENTS
        )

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
        rows = self.rows(
            query, key=sql.Identifier(key), columns=names, target=target.identifier, keys=keys
        )
        return {name: self.privacy.quote(text) for name, text in rows}
