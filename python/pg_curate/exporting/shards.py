"""Writes the shards of an export, one after another or in worker processes.

All rows come from one query, so the files are the same however many jobs write them. For a job,
a shard's rows wait in a file.
"""

import pickle
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pg_curate import workers
from pg_curate.errors import CurateError
from pg_curate.exporting.destination import Destination
from pg_curate.exporting.formats import Format
from pg_curate.files import manifest
from pg_curate.files.writers import Rows

_SPOOLED_ROWS = 16

Written = tuple[list[manifest.Shard], Counter[str]]


class ShardWriter(NamedTuple):
    form: Format
    destination: Destination

    def write(self, files: list[Path], rows: Rows) -> Written:
        tally: Counter[str] = Counter()
        self.form.write(files, _counted(rows, tally), tally)
        entries = []
        for file in files:
            size = file.stat().st_size
            entries.append(manifest.Shard(file.name, tally["rows"], size, manifest.sha256(file)))
            self.destination.keep(file)
        entries[0].tokens = tally.get("tokens")
        return entries, tally


def write(
    writer: ShardWriter, shards: int, jobs: int, rows: Iterator[Any], total: int | None
) -> Written:
    """Share the rows out evenly. A single shard needs no `total`."""
    parts = zip(writer.destination.files(shards), _parts(rows, total, shards), strict=True)
    if min(jobs, shards) > 1:
        written = _at_once(writer, parts, min(jobs, shards))
    else:
        written = [writer.write(files, part) for files, part in parts]
    tally: Counter[str] = Counter()
    for _, its_tally in written:
        tally.update(its_tally)
    if total is not None and (tally["rows"] < total or next(rows, None) is not None):
        raise CurateError(f"the relation gave other rows than the {total:,} that it had counted")
    return [entry for entries, _ in written for entry in entries], tally


def _parts(rows: Rows, total: int | None, shards: int) -> Iterator[Rows]:
    for number in range(shards):
        yield islice(rows, None if total is None else (total + shards - 1 - number) // shards)


def _counted(rows: Rows, tally: Counter[str]) -> Rows:
    number = 0
    for number, row in enumerate(rows, 1):  # noqa: B007
        yield row
    tally["rows"] = number


def _at_once(
    writer: ShardWriter, parts: Iterator[tuple[list[Path], Rows]], jobs: int
) -> list[Written]:
    tasks: list[Future[Written]] = []
    running: set[Future[Written]] = set()
    spools: list[Path] = []
    with workers.Pool(jobs, _start_worker, writer) as pool:
        try:
            # Workers start, and load their tokenizer, while the first rows arrive.
            for _ in range(jobs):
                pool.submit(int)
            for files, rows in parts:
                spools.append(writer.destination.scratch / f"rows-{len(spools)}")
                with spools[-1].open("wb") as spool:
                    while batch := list(islice(rows, _SPOOLED_ROWS)):
                        pickle.dump(batch, spool)
                running = _wait_until(running, jobs - 1)
                tasks.append(pool.submit(_write, files, spools[-1]))
                running.add(tasks[-1])
            _wait_until(running, 0)
        finally:
            for path in spools:
                path.unlink(missing_ok=True)
    return [task.result() for task in tasks]


def _wait_until(running: set[Future[Written]], left: int) -> set[Future[Written]]:
    """Wait until no more than `left` tasks run, and fail as soon as one does."""
    while len(running) > left:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        for task in done:
            task.result()
    return running


_writer: ShardWriter


def _start_worker(writer: ShardWriter) -> None:
    global _writer
    _writer = writer


def _write(files: list[Path], spool: Path) -> Written:
    written = _writer.write(files, _spooled(spool))
    spool.unlink()
    return written


def _spooled(path: Path) -> Rows:
    """The command removes the file to stop a worker."""
    with path.open("rb") as spool:
        while spool.tell() < path.stat().st_size:
            yield from pickle.load(spool)
