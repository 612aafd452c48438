"""Converts what files hold into what PostgreSQL's types take, and picks types for new columns."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from pg_curate.files.streams import MARK_INVALID

INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
# Without leading zeros: "007" is a name.
_INTEGER = re.compile(r"\s*(0|-?[1-9][0-9]{0,18})(\.0)?\s*")
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Unstorable(ValueError):
    """The value has a NUL or a lone surrogate, and needs repair."""


def json_bytes(value: Any) -> bytes:
    try:
        data = _encode(value)
    except UnicodeEncodeError:
        raise Unstorable from None
    if b"\\u0000" in data and b"\\u0000" in data.replace(b"\\\\", b""):
        raise Unstorable
    return data


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors=MARK_INVALID)
    return str(value) if isinstance(value, UUID) else json_bytes(value).decode()


def text_bytes(value: Any) -> bytes:
    try:
        data = (value if type(value) is str else as_text(value)).encode()
    except UnicodeEncodeError:
        raise Unstorable from None
    if b"\0" in data:
        raise Unstorable
    return data


def integer(value: Any, bits: int = 64) -> int:
    """Take 7, "7", and the 7.0 that pandas writes in a column with gaps."""
    if isinstance(value, str) and (digits := _INTEGER.fullmatch(value)):
        value = int(digits[1])
    elif type(value) in (float, Decimal) and -(2**53) < value < 2**53 and value == int(value):
        value = int(value)
    if type(value) is not int or not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise ValueError
    return value


def real(value: Any) -> float:
    if isinstance(value, bool):
        raise ValueError
    return float(value)


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"):
        raise ValueError
    return word in ("true", "t", "yes", "y", "1")


BINARY: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "text": ("bytea", text_bytes),
    "character varying": ("bytea", text_bytes),
    "jsonb": ("bytea", lambda value: b"\x01" + json_bytes(value)),
    "json": ("bytea", json_bytes),
    "smallint": ("int2", lambda value: integer(value, 16)),
    "integer": ("int4", lambda value: integer(value, 32)),
    "bigint": ("int8", integer),
    "double precision": ("float8", real),
    "boolean": ("bool", _boolean),
    "uuid": ("uuid", lambda value: UUID(str(value))),
}
"""For each type that binary COPY is used for: the type that psycopg sends, and the conversion.

Text is checked as bytes, and sent as those bytes so that it is encoded only once.
"""


def literal(kind: str) -> Callable[[Any], Any]:
    """Return the conversion for COPY's text format, in which the server reads any type."""

    def convert(value: Any) -> Any:
        if kind in ("json", "jsonb"):
            return json_bytes(value).decode()
        if isinstance(value, list) and kind.endswith("[]"):
            return [None if item is None else literal(kind[:-2])(item) for item in value]
        if isinstance(value, list) and kind.endswith("multirange"):
            return "{" + ",".join(f"[{start},{end})" for start, end in value) + "}"
        if isinstance(value, list) and kind.endswith("range"):
            return "[{},{})".format(*value) if value else "empty"
        if kind in BINARY and BINARY[kind][0] != "bytea":
            return BINARY[kind][1](value)
        return text_bytes(value).decode()

    return convert


def infer(values: Iterable[Any]) -> str:
    """Return the narrowest type that holds these values without reading anything into strings."""
    kinds = {_kind(value) for value in values if value is not None}
    if len(kinds) == 1:
        return kinds.pop()
    return "double precision" if kinds == {"bigint", "double precision"} else "text"


def _kind(value: Any) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "bigint" if -(2**63) <= value < 2**63 else "text"
    if isinstance(value, float | Decimal):
        return "double precision"
    return "jsonb" if isinstance(value, dict | list) else "text"
