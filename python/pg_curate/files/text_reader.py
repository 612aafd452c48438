"""Plain text, as a document for each line, paragraph or file, or between separators."""

import re
from functools import partial
from typing import TextIO

from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record, too_long

_CHUNK = 1 << 20
_END_MARK = re.compile(r"(?:^|[\r\n])[ \t]*(<\|end_?of_?text\|>)[ \t]*(?:$|[\r\n])")


def end_mark(head: str) -> str | None:
    """Return the mark that ends the file's documents, if one has a line to itself."""
    found = _END_MARK.search(head) if "<|end" in head else None
    return found[1] if found else None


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


def read_separated(stream: TextIO, separator: str) -> Entries:
    """`stream` must end its lines in LF."""
    line, rest, ended = 1, "", False
    while not ended:
        if len(rest) >= MAX_RECORD_CHARS:
            yield line, Bad(f"{TOO_LONG}, or the file has another separator", fatal=True)
            return
        # Doubling keeps the time for a long document linear.
        chunk = stream.read(max(_CHUNK, min(len(rest), MAX_RECORD_CHARS - len(rest))))
        pieces = (rest + chunk).split(separator)
        rest, ended = pieces.pop() if chunk else "", not chunk
        for piece in pieces:
            if text := piece.lstrip("\ufeff").strip():
                above = piece[: piece.index(text)]
                indent = above.rpartition("\n")[2] if "\n" in above else ""
                yield line + above.count("\n"), {"text": indent + text}
            line += piece.count("\n") + separator.count("\n")
