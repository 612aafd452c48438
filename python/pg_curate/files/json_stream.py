"""JSON that ignores lines, through ijson: an array, indented objects, or one around its records."""

import re
import secrets
from collections.abc import Iterator
from copy import deepcopy
from decimal import Decimal
from typing import Any, TextIO

import ijson

from pg_curate.files.nested import MAX_INHERITED, as_record
from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record
from pg_curate.files.streams import DAMAGE

_CHUNK = 1 << 14
_INVALID = (ijson.JSONError, ValueError, ArithmeticError, RecursionError)

# ijson refuses these, and files have them. Each passes through it as a number that no file has,
# since a number is valid both inside and outside a string.
_TAG = f"e{10**17 + secrets.randbelow(10**17)} "
_ODD = ("-Infinity", "Infinity", "NaN", "\0", "\udfff", "\ufeff", "\x1a")
_STAND_INS = {odd: f" {n}{_TAG}" for n, odd in enumerate(_ODD, 1)}
_STOOD_FOR = {str(Decimal(number)): odd for odd, number in _STAND_INS.items()}
_LONE_SURROGATE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")
# Scripts write a comma after each record. No string holds a line's end, or the file's.
_LAST_COMMA = re.compile(r",(?=[ \t]*[\r\n]\s*[]}]|[ \t]*\][ \t\r\n}]*\Z)")
# A chunk does not end in one of these, which may be part of any of the above.
_UNFINISHED = "-\\0123456789abcdefABCDEFINintuy, \t\r\n]}"


def _respelled(text: str) -> bytes:
    text = _LONE_SURROGATE.sub(lambda escape: "\udfff" if escape[1] else escape[0], text)
    text = _LAST_COMMA.sub("", text)
    for odd, number in _STAND_INS.items():
        if odd in text:
            text = text.replace(odd, number)
    return text.encode()


def _restored(text: str) -> str:
    for odd, number in _STAND_INS.items() if _TAG in text else ():
        text = text.replace(number, odd)
    return text


class _Values:
    """Builds values from ijson's events, and holds little more than one record."""

    def __init__(self, stream: TextIO) -> None:
        self._events = self._parse(stream)
        self._held = 0

    def _parse(self, stream: TextIO) -> Iterator[tuple[str, Any]]:
        events, rest, ended = ijson.sendable_list(), "", False
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        while not ended:
            if self._held >= MAX_RECORD_CHARS:
                raise ValueError(TOO_LONG)
            # ijson reads an unfinished string anew with each chunk, so chunks double.
            chunk = stream.read(max(_CHUNK, min(self._held, MAX_RECORD_CHARS - self._held)))
            self._held += len(chunk)
            text, ended = rest + chunk, not chunk
            ready = text if ended else text.rstrip(_UNFINISHED)
            rest = text[len(ready) :]
            try:
                if ready:
                    parser.send(_respelled(ready))
                if ended:
                    parser.close()
            except ijson.JSONError:
                yield from events
                raise
            yield from events
            events.clear()

    def _value(self, event: str, value: Any) -> Any:
        if event == "string":
            return _restored(value)
        if event == "start_map":
            return {name: self._value(*first) for name, first in self._members()}
        if event == "start_array":
            return [self._value(*first) for first in self._elements()]
        return float(_STOOD_FOR.get(str(value), value)) if type(value) is Decimal else value

    def _members(self) -> Iterator[tuple[str, tuple[str, Any]]]:
        """Yield each name of the object that was just opened, and the first event of its value."""
        while (key := next(self._events))[0] != "end_map":
            yield _restored(key[1]), next(self._events)

    def _elements(self) -> Iterator[tuple[str, Any]]:
        return iter(self._events.__next__, ("end_array", None))

    def _each(self, firsts: Iterator[tuple[str, Any]]) -> Iterator[Any]:
        for first in firsts:
            value = self._value(*first)
            self._held = 0
            yield value

    def top(self) -> Iterator[tuple[str, Any]]:
        """Yield the first event of each outermost value. Marks lie where files were joined."""
        marks = ("\ufeff", "\x1a")
        return (first for first in self._events if _STOOD_FOR.get(str(first[1])) not in marks)

    def records(self) -> Iterator[Any]:
        """Yield each outermost value, and each element of those that are arrays."""
        for first in self.top():
            yield from self._each(self._elements() if first[0] == "start_array" else iter([first]))

    def inside(self, path: tuple[str, ...], shell: Record) -> Iterator[Any]:
        """Yield the elements of the first array on `path`, in the object that was just opened.

        `shell` gets the rest of the object, with an ellipsis where that array was.
        """
        for name, first in self._members():
            if name == path[0] and first[0] == "start_array":
                shell[name] = ...
                yield from self._each(self._elements())
            elif name == path[0] and path[1:] and first[0] == "start_map":
                yield from self.inside(path[1:], shell.setdefault(name, {}))
            elif first[0] == "start_array":
                # Of an array that no record will inherit, enough is kept to show that.
                kept = shell[name] = []
                for item in self._each(self._elements()):
                    if len(kept) <= MAX_INHERITED and not (kept and isinstance(kept[-1], dict)):
                        kept.append(item)
            else:
                shell[name] = self._value(*first)


def _numbered(values: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    number = 0
    try:
        for number, value in enumerate(values, 1):
            yield number, value
    except _INVALID as error:
        said = error.args[0]
        said = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        cause, near = [*said.split("\n"), ""][:2]
        near = _restored(near).strip()
        problem = f"invalid JSON ({cause.rpartition(' error: ')[2].rstrip('.')})"
        problem += f" near {near!r}" if near else ""
        if isinstance(error, RecursionError) or said == TOO_LONG:
            problem = said if said == TOO_LONG else "JSON is nested too deeply"
        # Without lines there is no telling where the next record starts.
        problem += ", so the rest cannot be read"
        yield number + 1, Bad(problem, near, last=True, fatal=said == TOO_LONG)


def read_values(stream: TextIO) -> Entries:
    return ((number, as_record(value)) for number, value in _numbered(_Values(stream).records()))


def find_shell(stream: TextIO, path: tuple[str, ...]) -> Record | None:
    """If the file is one object, return it without its records. Its fields may follow them."""
    values = _Values(stream)
    shell: Record = {}
    records = 0
    try:
        if next(values.top(), None) != ("start_map", None):
            return None
        for _ in values.inside(path, shell):
            records += 1
        return None if next(values.top(), None) else shell
    except (*_INVALID, *DAMAGE):
        return shell if records else None  # Reading meets the same error, and reports it.


def read_wrapped(stream: TextIO, path: tuple[str, ...], shell: Record) -> Entries:
    """Yield the one object of `find_shell`, with an iterator for its array of records."""

    def records() -> Iterator[Any]:
        values = _Values(stream)
        next(values.top())
        yield from values.inside(path, {})
        next(values.top(), None)  # Whatever follows the object is damage.

    whole = deepcopy(shell)
    level: Any = whole
    for name in path:
        if level.get(name) is ...:
            level[name] = _numbered(records())
        if not isinstance(level := level.get(name), dict):
            break
    yield 1, whole
