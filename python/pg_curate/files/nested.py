"""Finds the records that lie inside other objects, and gives each the fields around it."""

import json
from collections.abc import Iterator
from typing import Any

from pg_curate import chat_turns
from pg_curate.files.records import ALL_TEXT_NAMES, Bad, Entries, Record, listed

MAX_INHERITED = 10_000
"""The most characters of an array or object that are copied into each record beside it."""

_Outer = list[tuple[str, str, Any]]
"""The fields around a record: the name, another for when that is taken, and the value."""

# Inherited under these names, a field would pass for the record's own key or text.
_RESERVED = {"id", *ALL_TEXT_NAMES}


def as_record(value: Any) -> Record | Bad:
    if isinstance(value, dict | Bad):
        return value
    if isinstance(value, str):
        return {"text": value}
    if chat_turns.is_chat(value):
        return {chat_turns.FIELDS[0]: value}
    return Bad("expected a JSON object", json.dumps(value, default=str))


def holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _with_outer(record: Record, outer: _Outer) -> Record:
    for name, long_name, item in outer:
        record[long_name if name in record or name in _RESERVED else name] = item
    return record


def unnest(entries: Entries, path: tuple[str, ...], notes: list[str]) -> Entries:
    """Follow `path` through objects and arrays. An array may be an iterator of lines and values."""
    left_out: set[str] = set()

    def inherited(value: Record, depth: int) -> Iterator[tuple[str, str, Any]]:
        for name, item in value.items():
            if name == path[depth]:
                continue
            if holds_objects(item) or (
                isinstance(item, list | dict) and len(str(item)) > MAX_INHERITED
            ):
                if name not in left_out and len(left_out) < 10:
                    left_out.add(name)
                    notes.append(f'left out "{name}", which lies beside the path of --records')
            else:
                yield name, f"{path[depth - 1] if depth else 'top'}.{name}", item

    def descend(line: int, value: Any, depth: int, outer: _Outer) -> Entries:
        if depth == len(path) and type(value) is dict:
            yield line, _with_outer(value, outer)
        elif isinstance(value, list):
            for item in value:
                yield from descend(line, item, depth, outer)
        elif isinstance(value, Iterator):
            for own_line, item in value:
                yield from descend(own_line, item, depth, outer)
        elif depth == len(path) or isinstance(value, Bad):
            record = as_record(value)
            yield line, record if isinstance(record, Bad) else _with_outer(record, outer)
        elif isinstance(value, dict) and path[depth] in value:
            around = [*inherited(value, depth), *outer]
            yield from descend(line, value[path[depth]], depth + 1, around)
        else:
            found = listed(value if isinstance(value, dict) else ())
            problem = f'no field "{path[depth]}" for --records; the fields there are {found}'
            yield line, Bad(problem, json.dumps(value, default=str))

    return descend(0, entries, 0, [])
