"""Makes a table's rows from one file's records."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pg_curate.files.records import Record, repair, text_hash
from pg_curate.loading import values
from pg_curate.loading.fields import ABSENT, Fields, lookup


class BadRow(Exception):
    """This record cannot be a row."""


class Misfit(BadRow):
    """A value needs a wider type than its column has."""

    def __init__(self, problem: str, column: str, wider: str) -> None:
        super().__init__(problem)
        self.column, self.wider = column, wider


class RowMaker:
    """`types` has the columns to fill, in order. Rows without ids count from `first_number`."""

    def __init__(
        self,
        fields: Fields,
        constants: dict[str, str],
        types: dict[str, str],
        first_number: int,
    ) -> None:
        self.binary = all(kind in values.BINARY for kind in types.values())
        self.repaired = 0
        self._fields = fields
        self._number = first_number
        self._taken = {fields.id, *fields.text, *fields.columns.values()}
        getters: dict[str, Callable[[Record], Any]] = {
            "id": self._id,
            "text": self._text,
            "meta": self._meta,
            **{column: _field(name, types[column]) for column, name in fields.columns.items()},
            **{column: _constant(value) for column, value in constants.items()},
        }
        self._columns = [
            (column, kind, getters[column], self._conversion(kind))
            for column, kind in types.items()
        ]

    def _conversion(self, kind: str) -> Callable[[Any], Any]:
        return values.BINARY[kind][1] if self.binary else values.literal(kind)

    def __call__(self, record: Record) -> Sequence[Any]:
        row = []
        repaired = False
        for column, kind, get, convert in self._columns:
            value = get(record)
            try:
                row.append(None if value is None else convert(value))
            except values.Unstorable:
                row.append(
                    convert(repair(values.as_text(value) if type(value) is bytes else value))
                )
                repaired = True
            except (ValueError, TypeError, ArithmeticError, IndexError):
                fraction = kind == "bigint" and column != "id" and isinstance(value, float)
                problem = f'{reprlib.repr(value)} does not fit column "{column}", of type {kind}'
                raise Misfit(problem, column, "double precision" if fraction else "text") from None
        self._number += 1
        self.repaired += repaired
        return row

    def _id(self, record: Record) -> Any:
        if self._fields.id is None:
            return self._number
        value = lookup(record, self._fields.id)
        if value is ABSENT or value is None or value == "":
            raise BadRow(f'no "{self._fields.id}", which other rows have; --no-id numbers all rows')
        return value

    def _text(self, record: Record) -> Any:
        names = self._fields.text
        if len(names) == 1 and type(text := record.get(names[0])) is str:
            return text
        found = [lookup(record, name) for name in names]
        if found == [None]:
            return None
        if all(value is ABSENT for value in found):
            raise BadRow(f'no field "{names[0]}"')
        return " ".join(_pieces(found))

    def _meta(self, record: Record) -> Any:
        meta = {name: value for name, value in record.items() if name not in self._taken}
        if "text_hash" in meta and _is_hash_of(meta["text_hash"], self._text(record)):
            del meta["text_hash"]  # An export added it, and it would go stale.
        # A file's own "meta" is not nested inside ours, unless that would overwrite a field.
        inner = meta.get("meta", ABSENT)
        if inner is None and len(meta) == 1:
            return None
        if isinstance(inner, dict) and not inner.keys() & (meta.keys() - {"meta"}):
            del meta["meta"]
            meta.update(inner)
        return meta


def _field(name: str, kind: str) -> Callable[[Record], Any]:
    blank_is_null = kind not in ("text", "character varying", "json", "jsonb")

    def get(record: Record) -> Any:
        value = lookup(record, name)
        return None if value is ABSENT or (blank_is_null and value == "") else value

    return get


def _constant(value: str) -> Callable[[Record], str]:
    return lambda _: value


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, dict):
        # Choices come as {"text": ..., "label": ...}, and chat turns as {"content": ...}.
        name = next((name for name in ("text", "content") if name in value), None)
        if name is None:
            raise BadRow(f"the text is an object, {reprlib.repr(value)}; try --text-field A.B")
        yield from _pieces(value[name])
    elif value is not None and value is not ABSENT and value != "":
        yield values.as_text(value)


def _is_hash_of(claimed: Any, text: Any) -> bool:
    if text is None:
        return claimed is None
    return bool(claimed == str(text_hash(repair(text))))
