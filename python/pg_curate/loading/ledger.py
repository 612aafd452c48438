"""Tells from TABLE_loads which files are still to load."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import xxhash
from psycopg import sql
from psycopg.types.json import Jsonb

from pg_curate.console import note, progress
from pg_curate.database import Connection, Relation, one
from pg_curate.errors import CurateError
from pg_curate.files.downloads import Downloads, discard
from pg_curate.files.paths import Input
from pg_curate.files.records import repair
from pg_curate.loading.fields import LoadOptions


@dataclass(frozen=True)
class Pending:
    """A file, as the ledger will know it."""

    input: Input
    path: str
    bytes: int
    modified_ns: int | None
    checksum: UUID
    copy: int
    """Tells apart files of equal content that were given together."""


@dataclass
class Counts:
    rows: int = 0
    repaired: int = 0
    rejected: int = 0
    blank_pages: int = 0

    def add(self, other: "Counts") -> None:
        self.rows += other.rows
        self.repaired += other.repaired
        self.rejected += other.rejected
        self.blank_pages += other.blank_pages


def pending(
    conn: Connection, ledger: Relation, files: list[Input], options: LoadOptions, fetch: Downloads
) -> tuple[list[Input], Iterator[Pending]]:
    """Leave out the files that are loaded. Content decides, so moving a file changes nothing.

    Return the files that may be new, and those that are. Local files are judged at once, and
    remote ones as the iterator reaches them, since that takes their download.
    """
    query = sql.SQL("SELECT path, bytes, modified_ns, checksum, copy, options FROM {}")
    loaded = conn.execute(query.format(ledger.identifier)).fetchall()
    by_path = {row[0]: row[1:4] for row in loaded if row[2] is not None}
    by_content: dict[UUID, list[tuple[str, int]]] = defaultdict(list)
    for path, _, _, checksum, copy, _ in loaded:
        by_content[checksum].append((path, copy))

    stamps = {file: (file.size, _modified(file)) for file in files}
    touched = [file for file in files if by_path.get(file.address, ())[:2] != stamps[file]]
    skipped = {by_path[file.address][2] for file in set(files) - set(touched)}
    given = {file.address for file in files if not file.piped}

    def new() -> Iterator[Pending]:
        moved: Counter[UUID] = Counter()
        for file in fetch.each(touched):
            path, checksum = file.address, _checksum(file)
            known, twins = by_path.get(path), by_content[checksum]
            if known and known[2] != checksum:
                raise CurateError(
                    f"{file.label} has changed since it was loaded; to add its rows again, "
                    f"first delete its row from {ledger.label}"
                )
            elsewhere = [other for other, _ in twins if other not in given]
            if not known and moved[checksum] >= len(elsewhere):
                copy = 1 + max((copy for _, copy in twins), default=0)
                twins.append((path, copy))
                given.add(path)
                yield Pending(file, path, *stamps[file], checksum, copy)
                continue
            if not known:
                note(f"{file.label}: already loaded from {elsewhere[moved[checksum]]}")
                moved[checksum] += 1
            skipped.add(checksum)
            discard(file)
        _note_other_options([row[5] for row in loaded if row[3] in skipped], options.shaping())

    if any(file.remote for file in touched):
        return touched, new()
    todo = list(new())
    return [file.input for file in todo], iter(todo)


def has(conn: Connection, ledger: Relation, file: Pending) -> bool:
    """Tell whether another load has brought in a file since it was found to be pending."""
    query = sql.SQL("SELECT 1 FROM {} WHERE checksum = {} AND copy = {}")
    found = conn.execute(query.format(ledger.identifier, file.checksum, file.copy))
    return found.fetchone() is not None


def size(conn: Connection, ledger: Relation) -> int:
    return int(one(conn, sql.SQL("SELECT count(*) FROM {}").format(ledger.identifier))[0])


def _note_other_options(earlier: list[dict[str, Any]], now: dict[str, Any]) -> None:
    """This is no error, since a folder that grows may get a new --set value with each run."""
    flags = {flag for then in earlier for flag in then | now if then.get(flag) != now.get(flag)}
    if flags:
        note(
            f"files that are already loaded had other options (--{', --'.join(sorted(flags))}), "
            "and their rows stay as they are; to load them anew, drop the table first"
        )


def record(
    conn: Connection, ledger: Relation, file: Pending, counts: Counts, options: LoadOptions
) -> None:
    row = (
        *(file.path, file.bytes, file.modified_ns, file.checksum, file.copy),
        *(counts.rows, counts.repaired, counts.rejected, Jsonb(repair(options.shaping()))),
    )
    literals = sql.SQL(", ").join(map(sql.Literal, row))
    conn.execute(sql.SQL("INSERT INTO {} VALUES ({})").format(ledger.identifier, literals))


def _modified(file: Input) -> int | None:
    if file.remote:
        return file.remote.version
    return None if file.piped else file.path.stat().st_mtime_ns


def _checksum(file: Input) -> UUID:
    digest = xxhash.xxh3_128()
    total = file.path.stat().st_size
    with file.path.open("rb") as stream, progress(f"checking {file.label}", total, "B") as bar:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
            bar.update(len(chunk))
    return UUID(bytes=digest.digest())
