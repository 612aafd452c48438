"""What every reader yields, and how text that PostgreSQL cannot store is repaired."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, AnyStr
from uuid import UUID

import xxhash

Record = dict[str, Any]

# PostgreSQL's limit is 1 GB a value. This one also stops an unclosed quote from filling memory.
MAX_RECORD_CHARS = 500_000_000
TOO_LONG = f"a record is longer than {MAX_RECORD_CHARS:,} characters"

# Names that mean the text, best first. Within a group none is better than another.
TEXT_NAMES = (("text",), ("content", "contents", "raw_content", "body"))
ALL_TEXT_NAMES = sum(TEXT_NAMES, ())

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Page(dict[str, Any]):
    """The record of a web page. One without a main text makes no row."""


@dataclass(frozen=True)
class Bad:
    """Stands for a record that could not be read."""

    problem: str
    content: str = ""
    torn: bool = False
    """The file ends in the middle of this line."""
    last: bool = False
    """The damage hides whatever follows."""
    fatal: bool = False
    """Sound records may follow but cannot be found, so the file must not count as loaded."""


Entries = Iterator[tuple[int, Record | Bad]]
"""Records with the line on which each starts. Binary formats count records instead."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user may say about files. None leaves it to the file."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: tuple[str, ...] | None = None
    """The fields of a CSV file whose first row is data."""
    quoting: str | None = None
    split: str | None = None
    separator: str | None = None
    extractor: str | None = "resiliparse"
    """None only counts or surveys pages, and leaves their texts empty."""
    records: str | None = None
    """The path to the records inside each object."""
    fallback: str = "text"
    """The format of a file whose content and name say nothing."""
    text_fields: tuple[str, ...] = ()


def too_long(line: AnyStr, readline: Callable[[int], AnyStr]) -> bool:
    """Tell whether `readline` cut this line at the limit, and if so skip the rest of it."""
    if len(line) < MAX_RECORD_CHARS:
        return False
    while line and line[-1:] not in ("\n", "\r", b"\n"):
        line = readline(1 << 20)
    return True


def listed(names: Iterable[str]) -> str:
    """Name some fields in a message."""
    found = [f'"{name!s:.40}"' for name in names]
    return ", ".join(found[:40] + ["..."] * (len(found) > 40)) or "none"


def repair(value: Any) -> Any:
    """Put U+FFFD for each NUL and lone surrogate, which is how undecodable bytes arrive."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {repair(key): repair(item) for key, item in value.items()}
    if isinstance(value, list):
        return [repair(item) for item in value]
    return value


def text_hash(text: str) -> UUID:
    """Compute what curate.text_hash does."""
    return UUID(bytes=xxhash.xxh3_128_digest(text.encode()))
