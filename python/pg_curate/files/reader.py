"""Works out what a file holds, by its content first and its name second, and reads it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from pg_curate.errors import CurateError
from pg_curate.files.csv_reader import find_layout, read_csv
from pg_curate.files.json_reader import looks_like_json, read_json
from pg_curate.files.paths import format_by_name
from pg_curate.files.records import Bad, Entries, ReadOptions, Record, repair
from pg_curate.files.streams import DAMAGE, MARK_INVALID, decoded, read_head, unpacked
from pg_curate.files.text_reader import read_text

_HEAD_BYTES = 1 << 18
_FOREIGN = {
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save it as CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file; save it as Parquet",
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

    def __enter__(self) -> "Reader":
        with self._path.open("rb") as file, unpacked(file) as stream:
            head = read_head(stream, _HEAD_BYTES)
        for magic, what in _FOREIGN.items():
            if re.match(magic, head):
                raise CurateError(f"{self.label} is {what}")
        self._encoding = self._options.encoding or json.detect_encoding(head)
        self._head = head.decode(self._encoding, MARK_INVALID)
        self.format = self._options.format or self._find_format(head)
        self._file = self._path.open("rb", buffering=1 << 16)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()

    def __iter__(self) -> Entries:
        number = 0
        try:
            for number, entry in self._entries():
                yield number, entry
        except DAMAGE as error:
            yield number + 1, Bad(f"the file is truncated or damaged ({error})")

    @property
    def bytes_read(self) -> int:
        return self._path.stat().st_size if self._file.closed else self._file.tell()

    def error(self, number: int, problem: str) -> CurateError:
        unit = "row" if self.format == "parquet" else "line"
        return CurateError(f"{self.label}, {unit} {number}: {problem}")

    def _find_format(self, head: bytes) -> str:
        named = format_by_name(self._path)
        if re.match(rb"PAR1[\x00-\x1f]", head) and not head.startswith((b"PAR1\n", b"PAR1\r")):
            return "parquet"
        if looks_like_json(self._head):
            return "json"
        if (
            named == "csv"
            or self._options.header
            or find_layout(self._head, self._options).is_evident
        ):
            return "csv"
        if named is None and any(map(looks_like_json, self._head.splitlines()[:10])):
            return "json"  # Its first line is malformed, which is no reason to load it as prose.
        if named is None and self._head.count("\0") > len(self._head) / 50 + 1:
            raise CurateError(f"{self.label} is not a text file")
        if named is None:
            self.notes.append(f"read as {self._options.fallback}; --format chooses otherwise")
        return named or self._options.fallback

    def _entries(self) -> Entries:
        with unpacked(self._file) as stream:
            if self.format == "parquet":
                from pg_curate.files.parquet_reader import read_parquet  # Arrow is slow to import.

                yield from read_parquet(stream)
                return
            with decoded(stream, self._encoding) as text:
                if self.format == "json":
                    yield from read_json(text, self._head)
                elif self.format == "text":
                    yield from read_text(text, self._options.split)
                else:
                    layout = find_layout(self._head, self._options)
                    if layout.titled:
                        self.notes.append(f"took line {layout.header_line} as the header")
                    yield from read_csv(text, self._head, layout)


def read_records(path: Path | str) -> Iterator[Record]:
    """Stream a file's records. The first that cannot be read raises an error with its line."""
    with Reader(Path(path)) as reader:
        for number, entry in reader:
            if isinstance(entry, Bad):
                raise reader.error(number, entry.problem)
            yield repair(entry)
