"""Plain text, as a document for each line, paragraph or file."""

from functools import partial
from typing import TextIO

from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record, too_long


def read_text(stream: TextIO, split: str) -> Entries:
    lines: list[str] = []
    first = size = 0
    for number, ended in enumerate(iter(partial(stream.readline, MAX_RECORD_CHARS), ""), 1):
        cut = too_long(ended, stream.readline)
        line = ended.rstrip("\r\n").removeprefix("\ufeff")
        blank = not (cut or line.strip())
        if not blank or (size and split == "file"):
            first = first if size else number
            size += len(ended)
            if size < MAX_RECORD_CHARS:
                lines.append(line)
        if size and (split == "line" or (blank and split == "paragraph")):
            yield first, _document(lines, size)
            lines, size = [], 0
    if size:
        yield first, _document(lines, size)


def _document(lines: list[str], size: int) -> Record | Bad:
    return {"text": "\n".join(lines).rstrip("\n")} if size < MAX_RECORD_CHARS else Bad(TOO_LONG)
