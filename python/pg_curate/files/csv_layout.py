"""What `csv` must be told of a file: its delimiter, its header, and whether it quotes."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TextIO

from pg_curate.files.records import ALL_TEXT_NAMES, MAX_RECORD_CHARS, ReadOptions
from pg_curate.files.streams import DAMAGE

_DELIMITERS = ",\t;|"
_NO_DELIMITER = "\x1f"
_SAMPLE_ROWS = 50
# A quoted field does not go on for this many lines that each look like a row.
_ROWS_IN_A_FIELD = 1000

HEADER_HINT = "if the file has no header, --header names its fields"


@dataclass(frozen=True)
class Layout:
    """How a file is written, as far as its first rows show."""

    delimiter: str
    header: tuple[str, ...]
    header_line: int
    """The line on which the header ends."""
    titled: bool
    """Something other than blank lines stands above the header."""
    named: bool
    """The header has a name that means the text."""
    regular: float
    """The share of the sampled rows that are as wide as the header."""
    quoted: bool

    @property
    def is_evident(self) -> bool:
        """Whether this is a table whatever the file's name says.

        Sentences and Markdown's tables have a space after each comma or bar.
        """
        spaced = self.delimiter != "\t" and any(name[:1] == " " for name in self.header)
        shaped = not self.titled and len(self.header) > 1 and self.regular > 0.9
        return shaped and self.named and not spaced

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=len(self.header) > 1 and all(n[:1] == " " for n in self.header[1:]),
            strict=True,
        )


def find_layout(head: str, options: ReadOptions) -> Layout:
    csv.field_size_limit(MAX_RECORD_CHARS)
    wanted = {name.casefold() for name in options.text_fields or ALL_TEXT_NAMES}
    layouts = [
        _try(head, delimiter, wanted, options.header, options.quoting != "none")
        for delimiter in options.delimiter or _DELIMITERS
    ]
    best = max(
        layouts, key=lambda x: (x.named, len(x.header) > 1, x.regular, not x.titled, len(x.header))
    )
    if len(best.header) == 1 and not options.delimiter:
        return replace(best, delimiter=_NO_DELIMITER)
    return best


def _try(
    head: str, delimiter: str, wanted: set[str], given: tuple[str, ...] | None, quoted: bool
) -> Layout:
    reader = csv.reader(
        io.StringIO(head, newline=""), delimiter=delimiter, quotechar='"' if quoted else None
    )
    rows = list(islice(((reader.line_num, row) for row in reader if filled(row)), _SAMPLE_ROWS))
    if given:
        regular = sum(len(row) == len(given) for _, row in rows) / max(len(rows), 1)
        return Layout(delimiter, given, 0, False, True, regular, quoted)
    if rows and rows[0][1][0].startswith("sep="):
        del rows[0]
    if not rows:
        return Layout(delimiter, (), 0, False, False, 0, quoted)

    named = [
        i for i, (_, row) in enumerate(rows) if wanted & {field_name(x).casefold() for x in row}
    ]
    usual = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    # A title fills one cell, in a row that a spreadsheet pads to the table's width.
    wide = [i for i, (_, row) in enumerate(rows) if len(row) == usual and filled(row) > 1]
    if named and wide and wide[0] < named[0]:
        above = rows[wide[0]][1]
        is_prose = any(cell.startswith(" ") for cell in above)
        if not is_prose and filled(above) >= filled(rows[named[0]][1]):
            named = []  # That was a cell of data which reads "text".
    index = (named or wide or [0])[0]
    line, header = rows[index]
    fitting = [len(row) == len(header) for _, row in rows[index + 1 :]]
    if len(fitting) > 1:
        del fitting[-1]  # The head may end in the middle of it.
    regular = sum(fitting) / max(len(fitting), 1)
    return Layout(delimiter, tuple(header), line, index > 0, bool(named), regular, quoted)


def find_quoting(stream: TextIO, layout: Layout) -> tuple[bool, str | None]:
    """Tell whether a tab-separated file quotes its fields, with a note if either reading fits.

    Many have no quoting, and the first field that starts with a quotation mark may be anywhere.
    """
    lines = islice(stream, layout.header_line, None)
    tabs = len(layout.header) - 1
    could_be_rows = could_be_fields = False
    with suppress(*DAMAGE):
        for line in lines:
            if not (line.startswith('"') or '\t"' in line):
                continue
            row, widths = _quoted_row(chain([line], lines), layout)
            fits = row is not None and len(row) == tabs + 1
            if fits != all(width == tabs for width in widths):
                return fits, None
            could_be_rows |= fits and len(widths) > 1
            could_be_fields |= fits
    if could_be_rows:
        return False, "kept quotation marks as text; if they enclose fields, use --quoting double"
    doubt = "took the quotation marks around fields as quoting; --quoting none keeps them"
    return True, doubt if could_be_fields else None


def _quoted_row(lines: Iterator[str], layout: Layout) -> tuple[list[str] | None, list[int]]:
    """Read one row as quoted, or None, and count the tabs of each line that this takes."""
    widths: list[int] = []

    def counting() -> Iterator[str]:
        for line in lines:
            if line.strip():
                widths.append(line.count("\t"))
            if len(widths) == _ROWS_IN_A_FIELD and len(set(widths)) == 1:
                return
            yield line

    try:
        return next(layout.reader(counting())), widths
    except csv.Error:
        return None, widths


def filled(row: list[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def field_name(cell: str) -> str:
    return cell.strip().strip('"\ufeff')
