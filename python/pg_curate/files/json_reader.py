"""JSON Lines, and JSON that ignores lines: an array, or indented objects one after another."""

import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, TextIO

import msgspec

from pg_curate import chat_turns
from pg_curate.files.nested import MAX_INHERITED, as_record
from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record, too_long
from pg_curate.files.streams import DAMAGE, MARK_INVALID

# Slower than msgspec, but it takes lone surrogates, NaN and raw tabs, and says where it stopped.
_lenient = json.JSONDecoder(strict=False).raw_decode
_INVALID = (ValueError, RecursionError)
# Joining files with cat leaves byte-order marks in the middle.
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_COMMA = re.compile(r"\s*,\s*(?=[{\"])")
_CHUNK = 1 << 18


def looks_like_json(head: str) -> bool:
    """Tell JSON from prose that happens to start with a bracket."""
    return bool(re.match(r'\s*(\[\s*)?\{\s*"(\\.|[^"\\\n])*"\s*:', head))


def read_json(stream: TextIO, head: str, named_lines: bool) -> Entries:
    if _ignores_lines(head.lstrip()) and not _has_chat_lines(head.lstrip(), named_lines):
        return _read_values(stream)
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


class _Scanner:
    """Feeds `json` one value of a stream at a time, and holds little more than that.

    ijson refuses the NaN that Python writes, and reads a lone surrogate as another character.
    """

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.buffer = ""
        self.position = 0
        self.line = 1

    def _advance(self, position: int) -> None:
        self.line += self.buffer.count("\n", self.position, position)
        self.position = position

    def _fill(self) -> bool:
        rest = self.buffer[self.position :]
        if len(rest) >= MAX_RECORD_CHARS:
            raise ValueError(TOO_LONG)
        # Doubling keeps the retries on a long value linear.
        chunk = self.stream.read(max(_CHUNK, len(rest)))
        if chunk:
            self.buffer, self.position = rest + chunk, 0
        return bool(chunk)

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while True:
            self._advance(_skip_space(self.buffer, self.position))
            if self.position < len(self.buffer) or not self._fill():
                return self.buffer[self.position : self.position + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self.position += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        return self._value_here()

    def _value_here(self) -> tuple[int, Any]:
        while True:
            try:
                value, end = _lenient(self.buffer, self.position)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 16
                if not (cut_short and self._fill()):
                    self._advance(error.pos)
                    raise
            else:
                # A number may go on past the buffer's end, even after "1e+".
                if type(value) in (int, float) and end > len(self.buffer) - 3 and self._fill():
                    continue
                line = self.line
                self._advance(end)
                return line, value

    def each(self, closing: str) -> Iterator[None]:
        """Stop at each member of the array or object that was just opened."""
        while not self.take(closing):
            yield
            if not self.take(",") and self.peek() != closing:
                raise ValueError(f'invalid JSON (expected "," or "{closing}")')

    def elements(self) -> Iterator[tuple[int, Any]]:
        """Yield the values of the array that was just opened."""
        for _ in self.each("]"):
            yield self.value()
            # The usual case, in one step.
            while comma := _COMMA.match(self.buffer, self.position):
                self._advance(comma.end())
                yield self._value_here()

    def items(self) -> Iterator[tuple[int, Any]]:
        """Yield each value at the top level, and each element of those that are arrays."""
        while self.peek():
            if self.take("["):
                yield from self.elements()
            else:
                yield self.value()

    def inside(self, path: tuple[str, ...], shell: Record) -> Iterator[tuple[int, Any]]:
        """Yield the elements of the first array on `path`, in the object that was just opened.

        `shell` gets the rest of the object, with an ellipsis where that array was.
        """
        for _ in self.each("}"):
            name = self.value()[1]
            if not (isinstance(name, str) and self.take(":")):
                raise ValueError('invalid JSON (expected a name and ":")')
            if name == path[0] and self.take("["):
                shell[name] = ...
                yield from self.elements()
            elif name == path[0] and path[1:] and self.take("{"):
                yield from self.inside(path[1:], shell.setdefault(name, {}))
            elif self.take("["):
                # Of an array that no record will inherit, enough is kept to show that.
                kept = shell[name] = []
                for _, item in self.elements():
                    if len(kept) <= MAX_INHERITED and not (kept and isinstance(kept[-1], dict)):
                        kept.append(item)
            else:
                shell[name] = self.value()[1]

    def guarded(self, values: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        try:
            yield from values
        except _INVALID as error:
            # Without lines there is no telling where the next record starts.
            problem = f"{_problem(error)}, so the rest cannot be read"
            rest = self.buffer[self.position : self.position + 1000]
            yield self.line, Bad(problem, rest, last=True, fatal=str(error) == TOO_LONG)


def _read_values(stream: TextIO) -> Entries:
    scanner = _Scanner(stream)
    return ((line, as_record(value)) for line, value in scanner.guarded(scanner.items()))


def find_shell(stream: TextIO, path: tuple[str, ...]) -> Record | None:
    """If the file is one object, return it without its records. Its fields may follow them."""
    scanner = _Scanner(stream)
    shell: Record = {}
    records = 0
    try:
        if not scanner.take("{"):
            return None
        for _ in scanner.inside(path, shell):
            records += 1
        return None if scanner.peek() else shell
    except (*_INVALID, *DAMAGE):
        return shell if records else None  # Reading meets the same error, and reports it.


def read_wrapped(stream: TextIO, path: tuple[str, ...], shell: Record) -> Entries:
    """Yield the one object of `find_shell`, with an iterator for its array of records."""
    scanner = _Scanner(stream)
    scanner.take("{")
    whole = deepcopy(shell)
    level: Any = whole
    for name in path:
        if level.get(name) is ...:
            level[name] = scanner.guarded(scanner.inside(path, {}))
        if not isinstance(level := level.get(name), dict):
            break
    yield 1, whole
