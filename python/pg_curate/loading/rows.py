"""Makes a table's rows from one file's records."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pg_curate import chat_turns
from pg_curate.files.records import ALL_TEXT_NAMES, Record, repair, text_hash
from pg_curate.loading import values
from pg_curate.loading.fields import ABSENT, Fields, LoadOptions, lookup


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
        options: LoadOptions,
        constants: dict[str, str],
        types: dict[str, str],
        first_number: int,
    ) -> None:
        self.binary = all(kind in values.BINARY for kind in types.values())
        self.repaired = self.textless = 0
        self.number = first_number
        self._fields = fields
        self._prefix = options.id_prefix
        self._taken = {fields.id, *fields.text, *fields.columns.values()}
        self._only_text = set(fields.text) - {fields.id, *fields.columns.values()}
        self._may_be_encoded = [name for name in fields.text if name not in ALL_TEXT_NAMES]
        self._question = _question_among(fields)
        getters: dict[str, Callable[[Record], Any]] = {
            "id": self._prefixed_id if self._prefix else self._id,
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
        if self._fields.spares and record.get(self._fields.text[0]) in (None, ""):
            self._take_spare(record)
        for name in self._may_be_encoded:
            _decode_chat(record, name)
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
        self.number += 1
        self.repaired += repaired
        return row

    def _take_spare(self, record: Record) -> None:
        text = self._fields.text[0]
        for name in self._fields.spares:
            if name in chat_turns.FIELDS and text not in chat_turns.FIELDS:
                _decode_chat(record, name)
                if chat_turns.is_chat(chat := record.get(name)):
                    # The turns stay in their own field, and so reach `meta`.
                    record[text] = " ".join(filter(None, _pieces(chat)))
                    return
            elif record.get(text) is None and (
                isinstance(record.get(name), str) or chat_turns.is_chat(record.get(name))
            ):
                record[text] = record.pop(name)
                return

    def _id(self, record: Record) -> Any:
        if self._fields.id is None:
            return self.number
        value = record.get(self._fields.id) or lookup(record, self._fields.id)
        if value is ABSENT or value is None or value == "":
            raise BadRow(f'no "{self._fields.id}", which other rows have; --no-id numbers all rows')
        return value

    def _prefixed_id(self, record: Record) -> str:
        key = self._id(record)
        whole = isinstance(key, float) and key.is_integer()
        return self._prefix + values.as_text(int(key) if whole else key)

    def _text(self, record: Record) -> Any:
        names = self._fields.text
        if len(names) == 1 and type(text := record.get(names[0])) is str:
            return text
        text = self._joined(record)
        self.textless += text is None
        return text

    def _joined(self, record: Record) -> str | None:
        names = self._fields.text
        found = [lookup(record, name) for name in names]
        if found == [None]:
            return None
        if all(value is ABSENT for value in found):
            raise BadRow(f'no field "{names[0]}"')
        pieces = list(_pieces_at(record, names))
        if pieces and not any(pieces):
            shown = reprlib.repr(found[0] if len(found) == 1 else found)
            raise BadRow(f"found no text in {shown}; try --text-field A.B")
        return " ".join(filter(None, pieces))

    def _meta(self, record: Record) -> Any:
        meta = {name: value for name, value in record.items() if name not in self._taken}
        names = self._fields.text
        if len(names) > 1 or type(record.get(names[0])) is not str:
            self._keep_parts(record, meta)
        if "text_hash" in meta and _is_hash_of(meta["text_hash"], self._joined(record)):
            del meta["text_hash"]  # An export added it, and it would go stale.
        # A file's own "meta" is not nested inside ours, unless that would overwrite a field.
        inner = meta.get("meta", ABSENT)
        if inner is None and len(meta) == 1:
            return None
        if isinstance(inner, dict) and not inner.keys() & (meta.keys() - {"meta"}):
            del meta["meta"]
            meta.update(inner)
        return meta

    def _keep_parts(self, record: Record, meta: Record) -> None:
        """Put in `meta` what the text alone would lose of its fields."""
        names = self._fields.text
        for name in self._only_text:
            if _has_objects(record.get(name)):
                meta[name] = record[name]  # The text has no place for their roles or labels.
        if self._question and type(question := lookup(record, self._question)) is str:
            meta.setdefault("question", question)  # decontaminate looks for it there.
        if len(names) == 1:
            chat = lookup(record, names[0])
            if chat_turns.find(meta) is None and chat_turns.is_chat(chat):
                meta.setdefault(chat_turns.FIELDS[0], chat)  # Training looks for it there.


def _question_among(fields: Fields) -> str | None:
    """Return the joined field that is a question, as "Question" and "item.question_stem" are."""
    if len(fields.text) < 2 or "question" in fields.columns:
        return None
    asking = (n for n in fields.text if n.rpartition(".")[2].lower().startswith("question"))
    return next(asking, None)


def _field(name: str, kind: str) -> Callable[[Record], Any]:
    blank_is_null = kind not in ("text", "character varying", "json", "jsonb")

    def get(record: Record) -> Any:
        value = lookup(record, name)
        return None if value is ABSENT or (blank_is_null and value == "") else value

    return get


def _constant(value: str) -> Callable[[Record], str]:
    return lambda _: value


def _has_objects(value: Any) -> bool:
    return type(value) is dict or (type(value) is list and any(map(_has_objects, value)))


def _decode_chat(record: Record, name: str) -> None:
    """CSV has no lists, so a chat comes as a string. Other strings that look like JSON stay."""
    try:
        chat = chat_turns.decoded(record.get(name))
    except ValueError as error:
        if name.lower() in chat_turns.FIELDS:
            raise BadRow(f'cannot read the chat in "{name}": {error}') from None
    else:
        if chat is not record.get(name) and (name in chat_turns.FIELDS or chat_turns.is_chat(chat)):
            record[name] = chat


def _pieces_at(value: Any, names: Sequence[str]) -> Iterator[str | None]:
    """Yield the texts of these fields. Paths through one list are followed item by item."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces_at(item, names)
    elif isinstance(value, dict):
        paths = ((name, "") if name in value else name.partition(".")[::2] for name in names)
        for (outer, deeper), group in groupby(paths, lambda path: (path[0], bool(path[1]))):
            if deeper:
                yield from _pieces_at(value.get(outer), [inner for _, inner in group])
            else:
                yield from _pieces(value.get(outer))


def _pieces(value: Any) -> Iterator[str | None]:
    """Yield the texts in a value, and None for objects that have no key for one."""
    if isinstance(value, dict):
        value = [value]
    if not isinstance(value, list):
        if value is not None and value != "":
            yield values.as_text(value)
    elif all(isinstance(item, dict) for item in value):
        yield from chat_turns.texts(value)
        if value and all(item.keys().isdisjoint(chat_turns.CONTENT_KEYS) for item in value):
            yield None
    else:
        for item in value:
            yield from _pieces(item)


def _is_hash_of(claimed: Any, text: Any) -> bool:
    if text is None:
        return claimed is None
    return bool(claimed == str(text_hash(repair(text))))
