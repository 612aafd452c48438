"""Makes a loss table's rows from the records of a trainer's log."""

import math
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from psycopg.types.range import Range

from pg_curate.database import Relation
from pg_curate.errors import CurateError
from pg_curate.files.records import Record, listed
from pg_curate.loading import values
from pg_curate.loading.fields import ABSENT, lookup, spelled
from pg_curate.loss_table import COLUMNS, columns_of

# What to do about a log that lacks a column's field. Rows may lack the other columns.
_REQUIRED = {
    "run": "--run names the run",
    "step": "--step gives the step, or --step-field its field",
    "id": "--id-field names its field",
    "loss": "--loss-field names its field",
}
_FOR_A_MEAN = {"tokens": "a mean is stored as a sum, so --tokens-field must name the count"}
_LOSS, _TOKENS = COLUMNS.index("loss"), COLUMNS.index("tokens")


@dataclass(frozen=True)
class LogFormat:
    """How a log differs from the table."""

    fields: dict[str, str] = field(default_factory=dict)
    """The field of each column that has another name in the log."""
    constants: dict[str, Any] = field(default_factory=dict)
    mean: bool = False


def _span(value: Any) -> Range[int]:
    start, end = (values.integer(bound, 32) for bound in value)
    if not (isinstance(value, list) and 0 <= start < end):
        raise ValueError
    return Range(start, end)


def _loss(value: Any) -> float:
    loss = values.real(value)
    if not 0 <= loss < math.inf:
        raise ValueError
    return loss


def _tokens(value: Any) -> int:
    tokens = values.integer(value, 32)
    if tokens < 0:
        raise ValueError
    return tokens


_CHECKED: dict[str, tuple[str, Callable[[Any], Any], str]] = {
    "span": ("int4range", _span, "[start, end] with 0 <= start < end"),
    "loss": ("float8", _loss, "a number such as 1.5, finite and not negative"),
    "tokens": ("int4", _tokens, "a count such as 1200"),
}


class LossRows:
    """`types` are those that binary COPY sends. A bad record raises ValueError."""

    def __init__(self, table: Relation, log: LogFormat) -> None:
        self._log = log
        self.columns = columns_of(table)
        self._wanted = {column: log.fields.get(column, column) for column in self.columns}
        self._fields, self._names = self._wanted, [""]
        self._required = _REQUIRED | (_FOR_A_MEAN if log.mean else {})
        self._formats = {}
        for column in self.columns:
            kind = table.columns[column]
            if column not in _CHECKED and kind not in values.BINARY:
                raise CurateError(f'column "{column}" of {table.label} cannot be of type {kind}')
            self._formats[column] = _CHECKED.get(column) or (
                *values.BINARY[kind],
                f"of type {kind}",
            )
        self.types = [sent for sent, _, _ in self._formats.values()]
        self.overridden: set[str] = set()
        """The columns in which a constant took the place of another value."""

    def is_about_losses(self, record: Record) -> bool:
        """Logs also have lines of settings and totals, which name no row."""
        self._spell(record)
        has_id, has_loss = (lookup(record, self._fields[c]) is not ABSENT for c in ("id", "loss"))
        # In a log of the table's own format, a loss without an id is a fault.
        return has_id or (has_loss and self._wanted["id"] == "id")

    def _spell(self, record: Record) -> None:
        if (names := list(record)) != self._names:
            self._names = names
            self._fields = {c: spelled([record], name) or name for c, name in self._wanted.items()}

    def missing_id(self, record: Record) -> str:
        return self._missing("id", record)

    def __call__(self, record: Record) -> Iterator[list[Any]]:
        """Yield a record's row, or a row for each id if it describes a batch."""
        self._spell(record)
        found = {column: lookup(record, name) for column, name in self._fields.items()}
        for column, constant in self._log.constants.items():
            if found[column] is not ABSENT and str(found[column]) != str(constant):
                self.overridden.add(column)
            found[column] = constant
        if not isinstance(ids := found["id"], list):
            yield self._row(found, record)
            return
        each = [c for c in found if c not in ("run", "step") and found[c] not in (ABSENT, None)]
        for column in each:
            if not (isinstance(found[column], list) and len(found[column]) == len(ids)):
                raise ValueError(f'"{self._fields[column]}" must have one value for each id')
        for index in range(len(ids)):
            yield self._row(found | {column: found[column][index] for column in each}, record)

    def _missing(self, column: str, record: Record) -> str:
        name, advice = self._fields[column], self._required[column]
        return f'no field "{name}" among {listed(record)}; {advice}'

    def _row(self, found: dict[str, Any], record: Record) -> list[Any]:
        row: list[Any] = []
        for column, (_, convert, rule) in self._formats.items():
            value = found[column]
            if value is ABSENT and column in self._required:
                raise ValueError(self._missing(column, record))
            absent = value is ABSENT or value is None or value == ""
            try:
                if absent and column in self._required:
                    raise ValueError
                row.append(None if absent else convert(value))
            except (ValueError, TypeError, ArithmeticError):
                whose = (
                    f" of id {found['id']}" if column != "id" and found["id"] is not ABSENT else ""
                )
                shown = "null" if value is None else reprlib.repr(value)
                name = self._fields[column]
                raise ValueError(f'"{name}"{whose} is {shown}, but must be {rule}') from None
        if self._log.mean:
            row[_LOSS] *= row[_TOKENS]
        return row
