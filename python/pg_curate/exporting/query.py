"""Selects a relation's rows as an export holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg import sql

from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError
from pg_curate.exporting import times
from pg_curate.exporting.options import ExportOptions
from pg_curate.files.records import text_hash
from pg_curate.files.writers import SCALARS

_RANGE = "CASE WHEN {0} IS NOT NULL THEN array_remove(ARRAY[lower({0}), upper({0})], NULL) END"
_PAIRS = "ARRAY(SELECT ARRAY[lower(span), upper(span)] FROM unnest({0}) span)"
_RANGES = f"CASE WHEN {{0}} IS NOT NULL THEN {_PAIRS} END"

# Copy n of a row lies at a random place in the nth of as many equal parts as the row has copies.
# A row without copies is thus placed by the hash of its key alone.
_HASH = "md5({seed} || {key}::text || CASE WHEN copy > 1 THEN ':' || copy ELSE '' END)"
_PLACE = (
    f"(copy - 1 + ('x' || left({_HASH}, 12))::bit(48)::bigint / 2 ^ 48) / coalesce(c.copies, 1)"
)


class Query:
    """The relation's columns, then `text_hash`, then `facts` and `masked_spans` if there are any.

    With `wanted`, it leaves out the relation's columns other than those, the key and the text.
    """

    def __init__(
        self,
        relation: Relation,
        steps: list[Selection],
        options: ExportOptions,
        wanted: tuple[str, ...] | None,
    ) -> None:
        self.relation = relation
        self.id_column = options.id_column or _usual(relation, steps, "id")
        self.text_column = options.text_column or _usual(relation, steps, "text")
        self.rows_with_facts = 0
        judged = _usual(relation, steps, "id")
        self._judged_key = judged if judged in relation.columns else self.id_column
        # Decisions and losses have the hash of a text, and no text.
        needs_text = options.text_column or options.find_facts or wanted is not None
        self._has_text = self.text_column in relation.columns or bool(needs_text)
        if self._has_text or "text_hash" not in relation.columns:
            relation.require(self.text_column)
        relation.require(self.id_column)
        decided = {name for step in steps for name in step.decisions.columns}
        self._has_masks = self._has_text and "masked_spans" in decided
        self._has_copies = "copies" in decided

        self.types: dict[str, str] = {}
        """Each column's PostgreSQL type."""
        self.kinds: dict[str, str] = {}
        """Each column's kind, for the writers."""
        self._values: list[sql.Composable] = []
        for name, kind in relation.columns.items():
            if wanted is None or name in (self.id_column, self.text_column, *wanted):
                self._add(name, kind, sql.Identifier("r", name))
        if self._has_text:
            self._add("text_hash", "uuid", sql.SQL("NULL"))
        if options.find_facts:
            text = sql.Identifier("r", self.text_column)
            facts = sql.SQL("curate.find_facts({}::text)").format(text)
            self._add("facts", "int4range[]", facts, ("integer[][]", _PAIRS))
        if self._has_masks:
            self._add("masked_spans", "int4multirange", sql.SQL("coalesce(m.masked_spans, '{}')"))

    def _add(
        self, name: str, kind: str, value: sql.Composable, written: tuple[str, str] | None = None
    ) -> None:
        if name in self.types:
            raise CurateError(
                f'the export adds a column "{name}", which {self.relation.label} has already; '
                "rename it"
            )
        self.types[name] = kind
        self.kinds[name], conversion = written or _as_written(kind)
        self._values.append(sql.SQL(conversion).format(value))

    def place(self, column: str) -> int:
        return list(self.types).index(column)

    def _source(self, masks: bool) -> sql.Composed:
        source, key = "{relation} r", '{key}::text COLLATE "default"'
        if masks:
            source += f" LEFT JOIN curate.masks({{oid}}::oid, {{id}}, {{text}}) m ON m.id = {key}"
        if self._has_copies:
            source += f" LEFT JOIN curate.copies({{oid}}::oid, {{id}}) c ON c.id = {key}"
        return sql.SQL(source).format(
            relation=self.relation.identifier,
            oid=self.relation.oid,
            key=sql.Identifier("r", self._judged_key),
            id=self._judged_key,
            text=self.text_column,
        )

    def count(self, conn: Connection) -> tuple[int, int]:
        """Return the number of rows, without and with their copies."""
        # Estimates for views and functions can be far too low.
        conn.execute("SET LOCAL enable_nestloop = off")
        total = "coalesce(sum(coalesce(c.copies, 1)), 0)" if self._has_copies else "count(*)"
        query = sql.SQL(f"SELECT count(*), {total}::bigint FROM {{}}")
        distinct, with_copies = one(conn, query.format(self._source(masks=False)))
        return distinct, with_copies

    def _select(self, seed: int | None) -> sql.Composed:
        source = self._source(self._has_masks)
        is_text = self.types[self.id_column] in ("text", "character varying")
        order = '{key} COLLATE "C"' if is_text else "{key}"
        if seed is not None and self._has_copies:
            source += sql.SQL(", generate_series(1, coalesce(c.copies, 1)) copies (copy)")
            order = f"{_PLACE}, {order}"
        elif seed is not None:
            order = f"md5({{seed}} || {{key}}::text)::uuid, {order}"
        return sql.SQL(f"SELECT {{columns}} FROM {{source}} ORDER BY {order}").format(
            columns=sql.SQL(", ").join(self._values),
            source=source,
            key=sql.Identifier("r", self.id_column),
            seed=f"{seed}:",
        )

    @contextmanager
    def rows(self, conn: Connection, seed: int | None) -> Iterator[Iterator[list[Any]]]:
        """Stream the rows by key, or in an order that depends on the seed and the keys alone.

        Rows come with their copies only if there is a seed.
        """
        sent = ["text" if k == "json" else k.replace("[][]", "[]") for k in self.kinds.values()]
        statement = sql.SQL("COPY ({}) TO STDOUT (FORMAT binary)").format(self._select(seed))
        with conn.cursor() as cursor:
            times.register(cursor.adapters)
            with cursor.copy(statement) as copy:
                copy.set_types(sent)
                rows = self._completed(copy.rows())
                yield rows
                if next(rows, None) is not None:
                    raise CurateError(f"{self.relation.label} gave more rows than it had counted")

    def _completed(self, rows: Iterator[tuple[Any, ...]]) -> Iterator[list[Any]]:
        if not self._has_text:
            yield from map(list, rows)
            return
        text, hashed = self.place(self.text_column), self.place("text_hash")
        facts = self.place("facts") if "facts" in self.types else None
        for row in map(list, rows):
            row[hashed] = None if row[text] is None else str(text_hash(row[text]))
            self.rows_with_facts += facts is not None and bool(row[facts])
            yield row


def _usual(relation: Relation, steps: list[Selection], role: str) -> str:
    """Return the column that is the "id" or the "text". A user's view may have renamed it."""
    if not steps:
        return role
    judged: str = getattr(steps[-1], f"{role}_column")
    is_output = steps[-1].output.oid == relation.oid
    return (
        judged
        if is_output or (role not in relation.columns and judged in relation.columns)
        else role
    )


def _as_written(kind: str) -> tuple[str, str]:
    """Return the writers' kind for a PostgreSQL type, and the SQL that turns a value into it."""
    if kind.removesuffix("[]") in SCALARS:
        return kind, "{0}"
    if kind == "int4range":
        return "integer[]", _RANGE
    if kind == "int4multirange":
        return "integer[][]", _RANGES
    if kind in ("json", "jsonb", "numeric"):
        return "json", "pg_catalog.to_jsonb({0})::text"
    return ("text[]", "{0}::text[]") if kind.endswith("[]") else ("text", "{0}::text")
