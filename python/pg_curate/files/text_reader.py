"""Plain text, as a document for each line, paragraph or file."""

from functools import partial
from typing import TextIO

from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries


def read_text(stream: TextIO, split: str) -> Entries:
    lines: list[str] = []
    first = size = 0
    for number, ended in enumerate(iter(partial(stream.readline, MAX_RECORD_CHARS), ""), 1):
        line = ended.rstrip("\r\n").removeprefix("\ufeff")
        blank = not line.strip()
        if not lines:
            first, size = number, 0
        if not blank or (lines and split == "file"):
            lines.append(line)
        size += len(ended)
        if size >= MAX_RECORD_CHARS:
            yield first, Bad(TOO_LONG)
            return
        if lines and (split == "line" or (blank and split == "paragraph")):
            yield first, {"text": "\n".join(lines)}
            lines = []
    if lines:
        yield first, {"text": "\n".join(lines).rstrip("\n")}
