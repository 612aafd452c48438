"""Chooses a file's format, by the options, a signature or its name, and reads it."""

import json
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from io import TextIOWrapper
from pathlib import Path
from types import TracebackType
from typing import Any, TextIO

from pg_curate.errors import CurateError
from pg_curate.files.csv_layout import HEADER_HINT, find_layout, find_quoting
from pg_curate.files.csv_reader import read_csv
from pg_curate.files.json_reader import has_lines, looks_like_json, read_lines
from pg_curate.files.json_stream import find_shell, read_values, read_wrapped
from pg_curate.files.nested import unnest
from pg_curate.files.pages import MAX_PAGE_BYTES, looks_like_html, page
from pg_curate.files.paths import DOCUMENT_FORMATS, extension, format_by_name
from pg_curate.files.records import Bad, Entries, ReadOptions, Record, repair
from pg_curate.files.streams import DAMAGE, MARK_INVALID, decoded, read_head, unpacked
from pg_curate.files.text_reader import end_mark, read_separated, read_text

_HEAD_BYTES = 1 << 18
_SIGNATURES = {
    rb"PAR1[\x00-\x09\x0b\x0c\x0e-\x1f]": "parquet",
    rb"ARROW1\0|\xff\xff\xff\xff": "arrow",
    rb"WARC/1\.\d\r?\n": "warc",
}
_UNITS = {"parquet": "row", "arrow": "row", "warc": "record", "wet": "record", "html": "page"}
_FOREIGN = {
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save it as CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|\xd0\xcf\x11\xe0|\x04\x22\x4d\x18|7z\xbc\xaf": "not a text file",
}


class Reader:
    """An open file of records. Iterate over it once, inside `with`."""

    def __init__(
        self, path: Path, options: ReadOptions | None = None, label: str | None = None
    ) -> None:
        self.label = label or str(path)
        self.notes: list[str] = []
        self._path = path
        self._options = options or ReadOptions()
        self._inside = tuple(self._options.records.split(".")) if self._options.records else ()

    def __enter__(self) -> "Reader":
        with self._path.open("rb") as file, unpacked(file) as stream:
            head = self._bytes = read_head(stream, _HEAD_BYTES)
        for magic, what in _FOREIGN.items():
            if re.match(magic, head):
                raise CurateError(f"{self.label} is {what}")
        self._encoding = self._options.encoding or json.detect_encoding(head)
        self.format = self._options.format or self._find_format()
        self._unit = _UNITS.get(self.format, "line")
        self._file = self._path.open("rb", buffering=1 << 16)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()

    def __iter__(self) -> Entries:
        number = 0
        entries = self._entries()
        try:
            for number, entry in (
                unnest(entries, self._inside, self.notes) if self._inside else entries
            ):
                yield number, entry
        except DAMAGE as error:
            yield number + 1, Bad(f"the file is truncated or damaged ({error})", last=True)

    @cached_property
    def _head(self) -> str:
        return self._bytes.decode(self._encoding, MARK_INVALID)

    @property
    def bytes_read(self) -> int:
        return self._path.stat().st_size if self._file.closed else self._file.tell()

    def place(self, number: int) -> str:
        return f"{self._unit} {number}"

    def error(self, number: int, problem: str) -> CurateError:
        return CurateError(f"{self.label}, {self.place(number)}: {problem}")

    def _find_format(self) -> str:
        options, named = self._options, format_by_name(self._path)
        if signed := [kind for mark, kind in _SIGNATURES.items() if re.match(mark, self._bytes)]:
            return signed[0]
        if named is None and self._head.count("\0") > len(self._head) / 50 + 1:
            raise CurateError(f"{self.label} is not a text file")
        if self._head.startswith('<doc id="'):
            raise CurateError(
                f"{self.label} has WikiExtractor's <doc> tags; run that with --json, "
                "or load the tags as text with --format text"
            )
        # One command may read files of several kinds, so the options of one spare the others.
        as_text = "--separator" if options.separator else options.split and "--split"
        if as_text and named in (*DOCUMENT_FORMATS, None):
            return "text"
        if as_text:
            self.notes.append(f"{as_text} is for text files; --format text reads this one as such")
        if looks_like_json(self._head):
            return "json"
        if named == "html" or (named is None and looks_like_html(self._bytes)):
            return "html"
        if extension(self._path) == ".md":
            return "text"
        plain = named in ("text", None)
        if named == "csv" or options.header or (plain and (options.delimiter or options.quoting)):
            return "csv"
        if find_layout(self._head, options).is_evident:
            self.notes.append("read as CSV; --format chooses otherwise")
            return "csv"
        # A malformed first line is no reason to load records as prose.
        lines = self._head.splitlines()[:10] if named is None else []
        if (plain and options.records) or any(map(looks_like_json, lines)):
            return "json"
        if plain and options.fallback == "text" and "\t" in self._head.partition("\n")[0].strip():
            self.notes.append(
                f"read as text; if it is a table, use --text-field, and {HEADER_HINT}"
            )
        elif named is None:
            self.notes.append(f"read as {options.fallback}; --format chooses otherwise")
        return named or options.fallback

    def _entries(self) -> Entries:
        # Arrow and warcio are slow to import.
        with unpacked(self._file, large_records=self.format == "warc") as stream:
            if self.format == "parquet":
                from pg_curate.files.arrow_reader import read_parquet

                yield from read_parquet(stream)
            elif self.format == "arrow":
                from pg_curate.files.arrow_reader import read_arrow

                yield from read_arrow(stream, self._bytes)
            elif self.format in ("warc", "wet"):
                from pg_curate.files.warc_reader import read_warc

                yield from read_warc(stream, self._options, self.notes)
            elif self.format == "html":
                yield (
                    1,
                    page(stream.read(MAX_PAGE_BYTES + 1), "", {"url": self.label}, self._options),
                )
            else:
                with decoded(stream, self._encoding) as text:
                    yield from self._text_entries(text)

    def _text_entries(self, text: TextIOWrapper) -> Entries:
        if self.format == "text" and self._options.separator:
            text.reconfigure(newline=None)
            return read_separated(text, self._options.separator)
        if self.format == "text":
            if self._options.split != "file" and (mark := end_mark(self._head)):
                raise CurateError(
                    f"{self.label} has documents that end in {mark}; use --separator '{mark}'"
                )
            return read_text(text, self._options.split or "line")
        if self.format == "json":
            shell = self._scan(find_shell, self._inside) if self._inside else None
            named_lines = extension(self._path) in (".jsonl", ".ndjson", ".jsonlines")
            if not shell and has_lines(self._head, named_lines):
                return read_lines(text, self._head)
            self._unit = "record"
            return read_wrapped(text, self._inside, shell) if shell else read_values(text)
        layout = find_layout(self._head, self._options)
        if layout.titled:
            self.notes.append(f"took line {layout.header_line} as the header; {HEADER_HINT}")
        if layout.delimiter == "\t" and not self._options.quoting:
            quoted, doubt = self._scan(find_quoting, layout)
            layout = replace(layout, quoted=quoted)
            self.notes += [doubt] if doubt else []
        return read_csv(text, self._head, layout)

    def _scan(self, scan: Callable[[TextIO, Any], Any], argument: Hashable) -> Any:
        status = self._path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns, hash(self._bytes)
        return _scanned(self._path, version, self._encoding, scan, argument)


@lru_cache(maxsize=2)
def _scanned(
    path: Path,
    version: Hashable,
    encoding: str,
    scan: Callable[[TextIO, Any], Any],
    argument: Hashable,
) -> Any:
    """Look through a whole file before it is read: once, although a load opens it again."""
    with path.open("rb") as file, unpacked(file) as stream, decoded(stream, encoding) as text:
        return scan(text, argument)


def read_records(path: Path | str) -> Iterator[Record]:
    """Stream a file's records. The first that cannot be read raises an error with its line."""
    with Reader(Path(path)) as reader:
        for number, entry in reader:
            if isinstance(entry, Bad):
                raise reader.error(number, entry.problem)
            yield repair(entry)
