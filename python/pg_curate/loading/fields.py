"""Decides which of a file's fields are the text, the id and columns of their own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from pg_curate import chat_turns
from pg_curate.errors import CurateError
from pg_curate.files.manifest import Manifest
from pg_curate.files.nested import holds_objects
from pg_curate.files.paths import Input
from pg_curate.files.records import ALL_TEXT_NAMES, TEXT_NAMES, ReadOptions, Record, listed

ABSENT: Any = object()

_KEY_NAME = re.compile(r"(?i)(.*[\W_])?((uu|gu)?id|key|hash|checksum|md5|sha\d*)")
_DIGEST = re.compile(r"(?i)(\w+:)*[0-9a-f][0-9a-f-]{15,}")


@dataclass(frozen=True)
class LoadOptions:
    read: ReadOptions = field(default_factory=ReadOptions)
    id_field: str | None = None
    no_id: bool = False
    id_prefix: str = ""
    columns: tuple[str, ...] = ()
    constants: dict[str, str] = field(default_factory=dict)
    file_column: str | None = None
    dataset_splits: tuple[str, ...] = ()
    skip_bad: bool = False
    jobs: int = 1

    def constants_of(self, file: Input) -> dict[str, str]:
        """Return the columns that have one value in all rows of a file."""
        return self.constants | ({self.file_column: file.address} if self.file_column else {})

    def shaping(self) -> dict[str, Any]:
        """Return the options that were given and decide what a row holds, by their flags."""
        read = self.read
        options = {
            "text-field": list(read.text_fields),
            "id-field": self.id_field,
            "no-id": self.no_id,
            "id-prefix": self.id_prefix,
            "records": read.records,
            "quoting": read.quoting,
            "column": sorted(self.columns),
            "set": self.constants,
            "file-column": self.file_column,
            "separator": read.separator,
            "extractor": read.extractor != ReadOptions.extractor and read.extractor,
            "format": read.format,
            "encoding": read.encoding,
            "delimiter": read.delimiter,
            "header": list(read.header or ()),
            "split": read.split != "line" and read.split,
        }
        return {flag: value for flag, value in options.items() if value}


@dataclass(frozen=True)
class Fields:
    """The fields of one file that do not go into `meta`."""

    text: tuple[str, ...]
    id: str | None
    columns: dict[str, str]
    """The field that fills each further column."""
    spares: tuple[str, ...] = ()
    """Where the text is in a record that has none in the usual field."""


def lookup(record: Record, name: str) -> Any:
    """Return a field, or ABSENT. Dots lead into objects and lists, unless a field has that name."""
    value = record.get(name, ABSENT)
    if value is ABSENT and "." in name:
        outer, inner = name.split(".", 1)
        if isinstance(record.get(outer), dict):
            return lookup(record[outer], inner)
        if isinstance(record.get(outer), list):
            found = (lookup(item, inner) for item in record[outer] if isinstance(item, dict))
            return [item for item in found if item is not ABSENT] or ABSENT
    return value


def choose(sample: Sequence[Record], options: LoadOptions, export: Manifest | None) -> Fields:
    """Pick the fields from a file's first records, or from its manifest if it was exported."""
    id_field = None
    if options.id_field:
        id_field = _require(sample, options.id_field)
    elif not options.no_id:
        id_field = spelled(sample, export.id_column if export else "id")
        if id_field and all(record.get(id_field) in (None, "") for record in sample):
            id_field = None
    wanted = options.read.text_fields or ((export.text_column,) if export else ())
    text = tuple(_require(sample, name) for name in wanted) or (_obvious_text(sample, id_field),)

    if len(text) == 1 and all(_is_textless(lookup(record, text[0])) for record in sample):
        inner = lookup(sample[0], text[0])
        numbered = all(str(name).isdigit() for name in inner)
        advice = "" if numbered else f"; name one of those with --text-field {text[0]}.NAME"
        raise CurateError(f'the field "{text[0]}" is an object of {listed(inner)}{advice}')

    restored = set(export.columns) - {"id", "text", "text_hash", id_field, *text} if export else ()
    columns = {name: name for name in names(sample) if name in restored}
    for name in options.columns:
        column = name if name in names(sample) else name.rpartition(".")[2]
        if column in ("id", "text", "meta"):
            raise CurateError(f'--column {name}: every table has a column "{column}" already')
        columns[column] = spelled(sample, name) or name
    usual = sum(TEXT_NAMES, chat_turns.FIELDS)
    spares = () if wanted or text[0] not in usual else tuple(n for n in usual if n not in text)
    return Fields(text, id_field, columns, spares)


def merged_items(sample: Sequence[Record], text: tuple[str, ...]) -> str | None:
    """Warn if a file's only record has an array for its text, since that may be a corpus."""
    items = lookup(sample[0], text[0]) if len(sample) == len(text) == 1 else None
    if not isinstance(items, list) or len(items) < 2:
        return None
    if text[0] in chat_turns.FIELDS or chat_turns.is_chat(items):
        return None
    return (
        f'is one record, so the {len(items):,} items of "{text[0]}" make one text; '
        f"for a row each, use --records {text[0]}"
    )


def _is_textless(value: Any) -> bool:
    return isinstance(value, dict) and value.keys().isdisjoint(chat_turns.CONTENT_KEYS)


def shape_hint(sample: Sequence[Record]) -> str | None:
    """Say what to do if a JSON file's only record looks like a whole data set."""
    if len(sample) != 1:
        return None
    whole = {name: value for name, value in sample[0].items() if name not in chat_turns.FIELDS}
    if inside := _path_to_records(whole):
        return f"the file is one record; for a row of each object in it, use --records {inside}"
    if whole and all(isinstance(value, dict | list) for value in whole.values()):
        return 'the file is one record; if pandas wrote it, write it again with orient="records"'
    return None


def _path_to_records(record: Record) -> str | None:
    for name, value in record.items():
        if holds_objects(value):
            return name
    inner = ((name, _path_to_records(v)) for name, v in record.items() if isinstance(v, dict))
    return next((f"{name}.{path}" for name, path in inner if path), None)


def names(sample: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(sample)))


def spelled(sample: Sequence[Record], name: str) -> str | None:
    """Return `name` as this file spells it, if it has such a field."""
    present = names(sample)
    if name in present or ("." in name and any(lookup(r, name) is not ABSENT for r in sample)):
        return name
    matches = [found for found in present if found.strip().casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def no_such_field(sample: Sequence[Record], name: str) -> CurateError:
    return CurateError(f'no field "{name}"; the fields are {listed(names(sample))}')


def _require(sample: Sequence[Record], name: str) -> str:
    found = spelled(sample, name)
    if found is None:
        raise no_such_field(sample, name)
    return found


def _obvious_text(sample: Sequence[Record], id_field: str | None) -> str:
    # Beside a field that may be the text and is filled, one that is always null is not the text.
    filled = [{name: v for name, v in record.items() if v is not None} for record in sample]
    if any(spelled(filled, name) for name in sum(TEXT_NAMES, chat_turns.FIELDS)):
        sample = filled
    for group in TEXT_NAMES:
        if found := [field for name in group if (field := spelled(sample, name))]:
            break
    else:
        # A list is a candidate too: a question's choices are part of its text.
        kinds = {name: {type(record.get(name)) for record in sample} for name in names(sample)}
        found = [n for n in kinds if n != id_field and kinds[n] & {str, bytes, list, dict}]
        if chats := [n for n in kinds if any(_is_chat(n, record.get(n)) for record in sample)]:
            found = [n for n in chats if n.lower() in chat_turns.FIELDS] or found
            # Data sets that were joined have a chat under one name or another.
            alone = all(sum(record.get(n) is not None for n in found) < 2 for record in sample)
            found = found[:1] if alone and set(found) <= set(chat_turns.FIELDS) else found
        elif found and not kinds[found[0]] & {str, bytes}:
            found = []
    if len(found) == 1 and _is_key(sample, found[0]):
        raise CurateError(
            f'has no text, since "{found[0]}" looks like a key or a hash; --text-field names '
            f"the text. The fields are {listed(names(sample))}"
        )
    if len(found) != 1:
        raise CurateError(
            f"cannot tell which field is the text; name it with --text-field "
            f"(repeat that to join several). The fields are {listed(names(sample))}"
        )
    return found[0]


def _is_key(sample: Sequence[Record], name: str) -> bool:
    values = [record[name] for record in sample if record.get(name)]
    if not values or name.strip().casefold() in ALL_TEXT_NAMES:
        return False
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(_KEY_NAME.fullmatch(words)) or all(_DIGEST.fullmatch(str(v)) for v in values)


def _is_chat(name: str, value: Any) -> bool:
    named = name.lower() in chat_turns.FIELDS
    try:
        value = chat_turns.decoded(value)
    except ValueError:
        return named
    return holds_objects(value) if named else chat_turns.is_chat(value)
