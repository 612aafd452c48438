"""Loads one file in one transaction. This is all that a worker process runs."""

import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any, cast

import psycopg

from pg_curate.console import counted
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError, describe
from pg_curate.files import manifest
from pg_curate.files.csv_layout import HEADER_HINT
from pg_curate.files.paths import Input
from pg_curate.files.reader import Reader
from pg_curate.files.records import Bad, Entries, Page, Record, repair
from pg_curate.loading import fields, ledger, values
from pg_curate.loading.copy import copy_rows
from pg_curate.loading.fields import Fields, LoadOptions
from pg_curate.loading.ledger import Counts, Pending
from pg_curate.loading.rows import BadRow, Misfit, RowMaker

_SAMPLE_RECORDS = 200
_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Destination:
    table: Relation
    ledger: Relation
    rejects: Relation | None
    defaults: dict[str, bool]
    guessed: frozenset[str]
    """The columns whose types this run chose from a sample, and so may widen."""


@dataclass(frozen=True)
class Survey:
    """What a file's first records show."""

    sample: list[Record]
    fields: Fields
    export: manifest.Manifest | None
    format: str
    hint: str | None
    """What may be wrong with the file, if its fields are not as expected."""


@dataclass(frozen=True)
class OpenFile:
    reader: Reader
    entries: Iterable[tuple[int, Record | Bad]]
    survey: Survey


class NeedsWiderColumn(Exception):
    """Its arguments are the column and the type."""


def _skimmed(file: Input, options: LoadOptions) -> Reader:
    """Open a file for its fields or its length, which need no page's text."""
    return Reader(file.path, replace(options.read, extractor=None), file.label)


def survey(file: Input, options: LoadOptions) -> Survey:
    def sound(reader: Reader) -> Entries:
        for number, entry in reader:
            if not isinstance(entry, Bad):
                yield number, entry
            elif entry.fatal or not options.skip_bad:
                raise reader.error(number, entry.problem)

    with _skimmed(file, options) as reader:
        return _survey(file, options, reader, _first(reader, sound(reader)))


@contextmanager
def opened(file: Input, options: LoadOptions) -> Iterator[OpenFile]:
    """Survey a file and keep it open, so that its first records are read once."""
    with Reader(file.path, options.read, file.label) as reader:
        first = _first(reader, rest := iter(reader))
        # Bad records may go on for longer than they could be held.
        sound = not any(isinstance(entry, Bad) for _, entry in first)
        found = _survey(file, options, reader, first) if sound else survey(file, options)
        yield OpenFile(reader, chain(first, rest), found)


def _first(reader: Reader, entries: Entries) -> list[tuple[int, Any]]:
    first = []
    for entry in entries:
        first.append(entry)
        if len(first) >= _SAMPLE_RECORDS or (len(first) > 1 and reader.bytes_read > _SAMPLE_BYTES):
            break
    return first


def _survey(
    file: Input, options: LoadOptions, reader: Reader, first: list[tuple[int, Record]]
) -> Survey:
    sample = [record for _, record in first]
    export = manifest.beside(file.path)
    hint = None
    if reader.format == "csv" and not options.read.header:
        hint = HEADER_HINT
    elif reader.format == "json" and not options.read.records and not export:
        hint = fields.shape_hint(sample)
    try:
        chosen = fields.choose(sample, options, export) if sample else Fields(("text",), None, {})
    except CurateError as error:
        raise CurateError(_with_hint(f"{file.label}: {error}", hint)) from None
    # The path's fields come last, so that none is taken for the text or the id.
    for record in sample:
        _add_fields(record, file.fields)
    return Survey(sample, chosen, export, reader.format, hint)


def _with_hint(message: str, hint: str | None) -> str:
    return f"{message}; {hint}" if hint else message


def _add_fields(record: Record, from_path: Record) -> Record:
    meta = record.get("meta")
    for name, value in from_path.items():
        if not (isinstance(meta, dict) and name in meta):
            record.setdefault(name, value)
    return record


def count_unnumbered(file: Input, options: LoadOptions) -> int:
    """Return how many ids the file will need."""
    if survey(file, options).fields.id:
        return 0
    with _skimmed(file, options) as reader:
        return sum(not isinstance(entry, Bad) for _, entry in reader)


def load_file(
    conn: Connection,
    to: Destination,
    file: Pending,
    source: OpenFile,
    options: LoadOptions,
    first_number: int,
    advance: Callable[[int], object],
) -> tuple[Counts, list[str]]:
    """Return the counts and any notes. `advance` is told of the bytes read, as they are."""
    constants = options.constants_of(file.input)
    chosen, types, notes = _match_columns(source.survey, to, options, constants)
    maker = RowMaker(chosen, options, constants, types, first_number)
    counts = Counts()
    from_path, reader = file.input.fields, source.reader

    def rows(rejects: IO[bytes]) -> Iterator[Sequence[Any]]:
        reported = 0
        for number, entry in source.entries:
            is_page = type(entry) is Page
            if is_page or number % 256 == 0:
                advance(reader.bytes_read - reported)
                reported = reader.bytes_read
            if is_page and not cast(Page, entry)["text"].strip():
                # It uses up a number, since parallel jobs count pages without extracting them.
                counts.blank_pages += 1
                maker.number += 1
                continue
            if not isinstance(entry, Bad):
                try:
                    yield maker(_add_fields(entry, from_path) if from_path else entry)
                    continue
                except BadRow as error:
                    if (
                        isinstance(error, Misfit)
                        and error.column in to.guessed
                        and types[error.column] != error.wider
                    ):
                        raise NeedsWiderColumn(error.column, error.wider) from None
                    entry = Bad(str(error), values.json_bytes(repair(entry)).decode())
            if entry.fatal or not options.skip_bad:
                raise reader.error(number, entry.problem)
            if entry.last:
                notes.append(f"lost all from {reader.place(number)} on: {entry.problem}")
            counts.rejected += 1
            pickle.dump(repair([file.path, number, entry.problem, entry.content]), rejects)
        advance(file.bytes - reported)

    binary = [values.BINARY[kind][0] for kind in types.values()] if maker.binary else None
    try:
        with tempfile.TemporaryFile() as rejects, conn.transaction():
            counts.rows = copy_rows(conn, to.table.identifier, types, rows(rejects), binary)
            counts.repaired = maker.repaired
            if to.rejects:
                rejects.seek(0)
                saved = (pickle.load(rejects) for _ in range(counts.rejected))
                copy_rows(conn, to.rejects.identifier, to.rejects.columns, saved, None)
            ledger.record(conn, to.ledger, file, counts, options)
    except psycopg.errors.DeadlockDetected:
        # Another job has the same ids in another order. Once it is through, they can be named.
        with opened(file.input, options) as again:
            return load_file(conn, to, file, again, options, first_number, advance)
    except psycopg.Error as error:
        raise CurateError(f"{file.input.label}: {_explain(error)}") from None
    if maker.textless:
        notes.append(f'"{chosen.text[0]}" is null in {counted(maker.textless, "row")}')
    return counts, notes + reader.notes


def _match_columns(
    found: Survey, to: Destination, options: LoadOptions, constants: dict[str, str]
) -> tuple[Fields, dict[str, str], list[str]]:
    """Return the fields to use, the type of each column to fill, and notes for the user."""
    chosen, table = found.fields, to.table
    columns = {column: name for column, name in chosen.columns.items() if column in table.columns}
    for column in table.columns.keys() - {"id", "text", "meta", *columns}:
        name = fields.spelled(found.sample, column)
        if not to.defaults.get(column) and (name or column not in to.defaults):
            columns[column] = name or column
    columns = {column: name for column, name in columns.items() if column not in constants}
    filled = {"text", "meta", *columns, *constants}
    if chosen.id or "id" not in to.defaults:
        filled.add("id")

    spares = tuple(name for name in chosen.spares if name not in columns.values())

    notes = [] if found.sample else ["has no records"]
    if chosen.text != ("text",) and not options.read.text_fields:
        notes.append(_with_hint(f'took the field "{chosen.text[0]}" as the text', found.hint))
    if merged := fields.merged_items(found.sample, chosen.text):
        notes.append(merged)
    elif found.hint and found.format == "json" and not notes:
        notes.append(found.hint)
    others = set(fields.names(found.sample)) - {chosen.id, *chosen.text, *columns.values()}
    if "meta" not in table.columns and others - {"text_hash"}:
        notes.append(f'{table.label} has no column "meta" for {", ".join(sorted(others))}')
    types = {column: kind for column, kind in table.columns.items() if column in filled}
    return replace(chosen, columns=columns, spares=spares), types, notes


def _explain(error: psycopg.Error) -> str:
    repeated = re.match(r"[^(]*\(id\)=\((.*)\)", error.diag.message_detail or "", re.DOTALL)
    if isinstance(error, psycopg.errors.UniqueViolation) and repeated:
        return (
            f'the id "{repeated[1]}" repeats; --id-prefix keeps the ids of sources apart, '
            "and --no-id numbers the rows and keeps their ids in meta"
        )
    return describe(error)
