"""JSON Lines, and how to tell it from JSON that ignores lines."""

import json
import re
from collections.abc import Callable
from typing import Any, TextIO

import msgspec

from pg_curate import chat_turns
from pg_curate.files.nested import as_record
from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record, too_long
from pg_curate.files.streams import MARK_INVALID

# Slower than msgspec, but it takes lone surrogates, NaN and raw tabs, and says where it stopped.
_lenient = json.JSONDecoder(strict=False).raw_decode
_INVALID = (ValueError, RecursionError)
# Joining files with cat leaves byte-order marks in the middle.
_SPACE = re.compile(r"[\s\ufeff\x1a]*")


def looks_like_json(head: str) -> bool:
    """Tell JSON from prose that happens to start with a bracket."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"(\\.|[^"\\\n])*"\s*:', head))


def has_lines(head: str, named_lines: bool) -> bool:
    return not _ignores_lines(head.lstrip()) or _has_chat_lines(head.lstrip(), named_lines)


def read_lines(stream: TextIO, head: str) -> Entries:
    # msgspec parses UTF-8, so decoding it first would double the work.
    as_bytes = stream.encoding.startswith("utf-8") and ("\n" in head or "\r" not in head)
    return _read_lines(stream.buffer.readline if as_bytes else stream.readline)


def _ignores_lines(head: str) -> bool:
    if re.match(r'\[\s*[\[{"\]]|\{[ \t]*[\r\n]', head):
        return True
    try:
        end = _lenient(head)[1]
    except _INVALID:
        return False
    return "\n" in head[:end]


def _has_chat_lines(head: str, named_lines: bool) -> bool:
    """Tell lines that are each a list of turns from one array of records that have a role."""
    line, ended, rest = head.replace("\r", "\n").partition("\n")
    if not re.match(r"\[ *\{", line):
        return False
    try:
        first = _lenient(line, line.index("{"))[0]
        if ended:
            _lenient(line)
    except _INVALID:
        return False
    return chat_turns.is_chat([first]) and (named_lines or rest.lstrip().startswith("["))


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    return "JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _read_lines(readline: Callable[[int], Any]) -> Entries:
    decode = msgspec.json.Decoder(dict).decode
    number = 0
    while line := readline(MAX_RECORD_CHARS):
        number += 1
        if too_long(line, readline):
            yield number, Bad(TOO_LONG)
            continue
        try:
            record = decode(line)
        except (msgspec.MsgspecError, *_INVALID):
            text = line if isinstance(line, str) else line.decode(errors=MARK_INVALID)
            yield from ((number, entry) for entry in _parse_odd_line(text))
        else:
            yield number, record


def _parse_odd_line(line: str) -> list[Record] | list[Bad]:
    """A line may be blank, or hold several objects where files without a final newline met."""
    records: list[Any] = []
    position = 0
    try:
        while (position := _skip_space(line, position)) < len(line):
            record, position = _lenient(line, position)
            records.append(record)
    except _INVALID as error:
        return [Bad(_problem(error), line.rstrip("\r\n"), torn=not line.endswith(("\r", "\n")))]
    records = [as_record(value) if isinstance(value, list) else value for value in records]
    if not all(isinstance(record, dict) for record in records):
        return [Bad("expected a JSON object", line.rstrip("\r\n"))]
    return records
