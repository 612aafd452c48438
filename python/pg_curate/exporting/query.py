"""Selects a relation's rows as an export holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg import sql

from pg_curate.database import Connection, Relation, Selection
from pg_curate.errors import CurateError
from pg_curate.files.records import text_hash
from pg_curate.files.writers import SCALARS

_RANGE = "CASE WHEN {0} IS NOT NULL THEN array_remove(ARRAY[lower({0}), upper({0})], NULL) END"
_RANGES = (
    "CASE WHEN {0} IS NOT NULL THEN ARRAY(SELECT ARRAY[lower(r), upper(r)] FROM unnest({0}) r) END"
)


class Query:
    """The relation's columns, then `text_hash`, then `masked_spans` if the chain has any."""

    def __init__(
        self,
        relation: Relation,
        steps: list[Selection],
        id_column: str | None,
        text_column: str | None,
    ) -> None:
        self.id_column = id_column or (steps[-1].id_column if steps else "id")
        self.text_column = text_column or (steps[-1].text_column if steps else "text")
        self._relation = relation
        self._masking = [step for step in steps if "masked_spans" in step.decisions.columns]
        # Decisions and losses have the hash of a text, and no text.
        self._has_text = self.text_column in relation.columns or text_column is not None
        if self._has_text or "text_hash" not in relation.columns:
            relation.require(self.text_column)
        relation.require(self.id_column)

        self.types = dict(relation.columns)
        self._values: dict[str, sql.Composable] = {n: sql.Identifier("r", n) for n in self.types}
        if self._has_text:
            self._add("text_hash", "uuid", sql.SQL("NULL"))
        if self._masking:
            spans = (f"coalesce(d{n}.masked_spans, '{{}}')" for n in range(len(self._masking)))
            self._add("masked_spans", "int4multirange", sql.SQL(f"({' + '.join(spans)})"))
        self.kinds = {name: _as_written(kind)[0] for name, kind in self.types.items()}

    def _add(self, name: str, kind: str, value: sql.Composable) -> None:
        if name in self.types:
            raise CurateError(
                f'the export adds a column "{name}", which {self._relation.label} has already; '
                "rename it"
            )
        self.types[name], self._values[name] = kind, value

    def _select(self, seed: int | None) -> sql.Composed:
        columns: list[sql.Composable] = [
            sql.SQL(_as_written(kind)[1]).format(self._values[name])
            for name, kind in self.types.items()
        ]
        source = sql.SQL("{} r").format(self._relation.identifier)
        for n, step in enumerate(self._masking):
            columns.append(
                sql.SQL(f"CASE WHEN NOT isempty(d{n}.masked_spans) THEN d{n}.text_hash::text END")
            )
            source += sql.SQL(f" LEFT JOIN {{}} d{n} ON d{n}.id = {{}}").format(
                step.decisions.identifier, sql.Identifier("r", step.id_column)
            )
        key = sql.Identifier("r", self.id_column)
        is_text = self.types[self.id_column] in ("text", "character varying")
        order = sql.SQL('{} COLLATE "C"' if is_text else "{}").format(key)
        if seed is not None:
            order = sql.SQL("md5({} || {}::text)::uuid, {}").format(f"{seed}:", key, order)
        return sql.SQL("SELECT {} FROM {} ORDER BY {}").format(
            sql.SQL(", ").join(columns), source, order
        )

    @contextmanager
    def rows(self, conn: Connection, seed: int | None) -> Iterator[Iterator[list[Any]]]:
        """Stream the rows by key, or in an order that depends on the seed and the keys alone."""
        sent = ["text" if k == "json" else k.replace("[][]", "[]") for k in self.kinds.values()]
        statement = sql.SQL("COPY ({}) TO STDOUT (FORMAT binary)").format(self._select(seed))
        with conn.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(sent + ["text"] * len(self._masking))
            rows = self._with_hashes(copy.rows())
            yield rows
            if next(rows, None) is not None:
                raise CurateError(f"{self._relation.label} gave more rows than it had counted")

    def _with_hashes(self, rows: Iterator[tuple[Any, ...]]) -> Iterator[list[Any]]:
        if not self._has_text:
            yield from map(list, rows)
            return
        names = list(self.types)
        key, text, hashed = map(names.index, (self.id_column, self.text_column, "text_hash"))
        for selected in rows:
            row, masked_texts = list(selected[: len(names)]), selected[len(names) :]
            row[hashed] = None if row[text] is None else str(text_hash(row[text]))
            for step, masked in zip(self._masking, masked_texts, strict=True):
                if masked not in (None, row[hashed]):
                    raise CurateError(
                        f"the text of id {row[key]} was edited after {step.output.label} masked "
                        "its spans, so they no longer fit it; prune after cutting lines"
                    )
            yield row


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
