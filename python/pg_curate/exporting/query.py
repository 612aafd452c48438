"""Selects a relation's rows as an export holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xxhash
from psycopg import sql

from pg_curate import timeouts
from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError
from pg_curate.exporting import roles, times
from pg_curate.exporting.options import ExportOptions
from pg_curate.files.writers import SCALARS
from pg_curate.tokens.stored_chats import ChatSource, chat_source

CHAT = ""
"""Stands for a row's chat among the names of its columns, none of which can be empty."""
_MARKS = ("masked_spans", "weighted_spans", "weights")

_RANGE = "CASE WHEN {0} IS NOT NULL THEN array_remove(ARRAY[lower({0}), upper({0})], NULL) END"
_PAIRS = "ARRAY(SELECT ARRAY[lower(span), upper(span)] FROM unnest({0}) span)"
_RANGES = f"CASE WHEN {{0}} IS NOT NULL THEN {_PAIRS} END"
_WEIGHTS = """
    SELECT id, array_agg(span ORDER BY span) AS spans, array_agg(weight ORDER BY span) AS weights
    FROM curate.loss_weights({oid}::oid, {id}, {text}) GROUP BY id"""

# Copy n of a row lies at a random place in the nth of as many equal parts as the row has copies.
# A row without copies is thus placed by the hash of its key alone.
_HASH = "md5({seed} || {key}::text || CASE WHEN copy > 1 THEN ':' || copy ELSE '' END)"
_PLACE = (
    f"(copy - 1 + ('x' || left({_HASH}, 12))::bit(48)::bigint / 2 ^ 48) / coalesce(c.copies, 1)"
)


class Query:
    """The relation's columns, then `text_hash`, then facts, masks and weights if there are any.

    For tokens, it leaves out the columns that those do not need, and adds the row's chat.
    """

    def __init__(
        self,
        conn: Connection,
        relation: Relation,
        steps: list[Selection],
        options: ExportOptions,
        for_tokens: bool,
    ) -> None:
        self.relation = relation
        self._joined = _joined_rows(conn, relation) if steps else None
        self.id_column = options.id_column or roles.id_column(relation, steps)
        self.text_column = options.text_column or roles.text_column(relation, steps)
        self.rows_with_facts = 0
        judged = roles.id_column(relation, steps)
        self._judged_key = judged if judged in relation.columns else self.id_column
        # Decisions and losses have the hash of a text, and no text.
        needs_text = options.text_column or options.find_facts or for_tokens
        self._has_text = self.text_column in relation.columns or bool(needs_text)
        if self._has_text or "text_hash" not in relation.columns:
            relation.require(self.text_column)
        relation.require(self.id_column)
        effects = {effect.kind for step in steps for effect in step.effects}
        self._has_masks = self._has_text and "masks_spans" in effects
        self._has_weights = self._has_text and "weighs_spans" in effects
        self.has_copies = "repeats_rows" in effects
        self._has_text_key = relation.columns[self.id_column] in ("text", "character varying")

        self.types: dict[str, str] = {}
        """Each column's PostgreSQL type."""
        self.kinds: dict[str, str] = {}
        """Each column's kind, for the writers."""
        self._values: list[sql.Composable] = []
        # An export that was loaded again has its masks and weights as columns.
        marks = _MARKS if "weighted_spans" in relation.columns else _MARKS[:1]
        for name, kind in relation.columns.items():
            if not for_tokens or name in (self.id_column, self.text_column, *marks):
                is_pairs = (name, kind) == ("weighted_spans", "int4range[]")
                written = ("integer[][]", _RANGES) if is_pairs else None
                self._add(name, kind, sql.Identifier("r", name), written)
        if self._has_text:
            self._add("text_hash", "uuid", sql.SQL("NULL"))
        if options.find_facts:
            text = sql.Identifier("r", self.text_column)
            facts = sql.SQL("curate.find_facts({}::text)").format(text)
            self._add("facts", "int4range[]", facts, ("integer[][]", _PAIRS))
        if self._has_masks:
            self._add("masked_spans", "int4multirange", sql.SQL("coalesce(m.masked_spans, '{}')"))
        if self._has_weights:
            self._add("weighted_spans", "int4range[]", sql.SQL("w.spans"), ("integer[][]", _PAIRS))
            self._add("weights", "double precision[]", sql.SQL("coalesce(w.weights, '{}')"))
        self.chats: ChatSource | None = None
        if for_tokens:
            self.chats = chat_source(conn, relation, steps, options.chat, self.text_column)
        if self.chats:
            self.kinds[CHAT] = "json"
            self._values.append(sql.SQL("({})::text").format(self.chats.sql("r")))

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
        return list(self.kinds).index(column)

    def _source(self, spans: bool) -> sql.Composed:
        source, key = "{relation} r", '{key}::text COLLATE "default"'
        if spans and self._has_masks:
            source += f" LEFT JOIN curate.masks({{oid}}::oid, {{id}}, {{text}}) m ON m.id = {key}"
        if spans and self._has_weights:
            source += f" LEFT JOIN ({_WEIGHTS}) w ON w.id = {key}"
        if self.has_copies:
            source += f" LEFT JOIN curate.copies({{oid}}::oid, {{id}}) c ON c.id = {key}"
        return sql.SQL(source).format(
            relation=self._joined or self.relation.identifier,
            oid=self.relation.oid,
            key=sql.Identifier("r", self._judged_key),
            id=self._judged_key,
            text=self.text_column,
        )

    def count(self, conn: Connection) -> tuple[int, int]:
        """Return the number of rows, without and with their copies."""
        total = "coalesce(sum(coalesce(c.copies, 1)), 0)" if self.has_copies else "count(*)"
        query = sql.SQL(f"SELECT count(*), {total}::bigint FROM {{}}")
        distinct, with_copies = one(conn, query.format(self._source(spans=False)))
        return distinct, with_copies

    def _select(self, seed: int | None) -> sql.Composed:
        source = self._source(spans=True)
        order = '{key} COLLATE "C"' if self._has_text_key else "{key}"
        if seed is not None and self.has_copies:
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

    def _joins_in_order(self) -> bool:
        """Tell whether every join is by the order in which the rows are wanted."""
        by_text = self._has_text_key or self._has_masks or self._has_weights or self.has_copies
        return self.id_column == self._judged_key and not by_text

    @contextmanager
    def rows(self, conn: Connection, seed: int | None) -> Iterator[Iterator[list[Any]]]:
        """Stream the rows by key, or in an order that depends on the seed and the keys alone.

        Rows come with their copies only if there is a seed.
        """
        sent = ["text" if k == "json" else k.replace("[][]", "[]") for k in self.kinds.values()]
        statement = sql.SQL("COPY ({}) TO STDOUT (FORMAT binary)").format(self._select(seed))
        # The statement lasts for as long as the files take to write.
        timeouts.lift(conn, timeouts.STREAMING)
        if self._joined and seed is None and self._joins_in_order():
            # Hash joins would need a sort after them, for which the files would have to wait.
            conn.execute("SET LOCAL enable_hashjoin = off")
        with conn.cursor() as cursor:
            times.register(cursor.adapters)
            with cursor.copy(statement) as copy:
                copy.set_types(sent)
                yield self._completed(copy.rows())

    def _completed(self, rows: Iterator[tuple[Any, ...]]) -> Iterator[list[Any]]:
        if not self._has_text:
            yield from map(list, rows)
            return
        text, hashed = self.place(self.text_column), self.place("text_hash")
        facts = self.place("facts") if "facts" in self.types else None
        for row in map(list, rows):
            row[hashed] = None if row[text] is None else _written_hash(row[text])
            self.rows_with_facts += facts is not None and bool(row[facts])
            yield row


def _joined_rows(conn: Connection, relation: Relation) -> sql.SQL | None:
    """Return an output's rows as one join, unless they must be read through its views."""
    query = "SELECT curate_internal.output_rows_sql(%s::oid::regclass)"
    (joined,) = one(conn, query, [relation.oid])
    return None if joined is None else sql.SQL(f"({joined})")


def _written_hash(text: str) -> str:
    """Return curate.text_hash as text. Making a UUID would take longer than a short row's hash."""
    digits = xxhash.xxh3_128_hexdigest(text.encode())
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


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
