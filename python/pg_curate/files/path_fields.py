"""The fields that files carry in their paths: the keys of partitions, and the split."""

import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

from pg_curate.files.records import Record

_SPLIT = re.compile(r"(?<![a-z])(train|test|validation|valid|val|dev|eval)(?:ing)?(?![a-z])")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partitions(folders: Sequence[Sequence[str]]) -> list[Record]:
    """Read each file's folders such as lang=en, as Hive, Spark and Arrow write them.

    Arrow's own reader would make one value of 007 and 7.
    """
    pairs = ([name.split("=", 1) for name in names if "=" in name[1:]] for names in folders)
    found = [{unquote(key): unquote(value) for key, value in own} for own in pairs]
    values = {pair for fields in found for pair in fields.items() if pair[1] != _NULL}
    strings = {key for key, value in values if not _INTEGER.fullmatch(value)}
    return [
        {
            key: None if value == _NULL else value if key in strings else int(value)
            for key, value in fields.items()
        }
        for fields in found
    ]


def split_of(path: str) -> str | None:
    """Name the split that a path mentions last. A partition such as topic=dev is none."""
    named = re.sub("(?<![^/])(?!split=)[^/]*=[^/]*", "", path.lower())
    found: list[str] = _SPLIT.findall(named)
    return found[-1] if found else None


def splits(paths: Sequence[str]) -> list[str | None]:
    """Name each file's split, unless all are of the same one."""
    whole = [os.path.normpath(f"/{path.lstrip('/')}") for path in paths]
    shared = len(os.path.commonpath(whole)) if whole else 0
    found = [split_of(path[shared:]) for path in whole]
    return found if len(set(found)) > 1 else [None] * len(found)
