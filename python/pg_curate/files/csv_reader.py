"""The rows of a CSV file, as `csv` reads them strictly."""

import csv
from collections import Counter
from itertools import filterfalse, islice
from operator import methodcaller
from typing import TextIO

from pg_curate.console import counted
from pg_curate.files.csv_layout import HEADER_HINT, Layout, field_name, filled
from pg_curate.files.records import TOO_LONG, Bad, Entries


def read_csv(stream: TextIO, head: str, layout: Layout) -> Entries:
    header = [field_name(cell) for cell in layout.header]
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    least = max((number for number, name in enumerate(header, 1) if name), default=0)
    for name, count in Counter(names).items():
        if count > 1:
            problem = f'the header names "{name}" {count} times; {HEADER_HINT}'
            yield layout.header_line, Bad(problem, fatal=True)
            return

    # Where no line ends in a bare LF, the file was converted whole, fields included.
    converted = head.count("\r\n") == head.count("\n") > 0 or "\n" not in head
    as_lf = methodcaller("replace", "\r\n" if "\n" in head else "\r", "\n")
    source: list[str] = []  # The lines of one row.
    lines = filterfalse(source.append, islice(stream, layout.header_line, None))
    reader = layout.reader(map(as_lf, lines) if converted else lines)
    while True:
        number, problem = layout.header_line + reader.line_num + 1, ""
        source.clear()
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                yield number, Bad(f"{TOO_LONG}, or a quotation mark is not closed", fatal=True)
                return
            advice = "check the quotation marks, or use --quoting none if they are text"
            problem = f"invalid CSV ({error}): {advice}"
        if not problem:
            if not any(map(str.strip, row)) or (
                row[1:] == header[1:] != [] and field_name(row[0]) == header[0]
            ):
                continue  # An empty row, or the header again where files were joined.
            if len(row) < least or (len(row) > len(names) and filled(row[len(names) :])):
                problem = f"found {counted(len(row), 'field')} where the header has {len(names)}"
        if problem:
            yield number, Bad(problem, "".join(source).rstrip("\r\n"))
            continue
        record = dict(zip(names, row, strict=False))
        for name in unnamed:
            if record.get(name) == "":
                del record[name]
        yield number, record
