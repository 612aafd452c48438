"""Runs files one after another, or in worker processes with a connection each."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from pg_curate import database, workers
from pg_curate.database import Connection
from pg_curate.errors import CurateError
from pg_curate.files.downloads import discard
from pg_curate.files.paths import Input
from pg_curate.loading import ledger, table
from pg_curate.loading.fields import LoadOptions
from pg_curate.loading.ledger import Counts, Pending
from pg_curate.loading.one_file import Destination, OpenFile, count_unnumbered, load_file, opened
from pg_curate.loading.turns import turn
from pg_curate.loading.values import INTEGER_BITS

Results = Iterator[tuple[Pending, Counts, list[str]]]
_Tasks = Iterator[tuple[Pending, Future[Any]]]

_SMALL_FILE_BYTES = 16 << 20

_progress: Any = None


def in_turn(
    conn: Connection,
    to: Destination,
    files: Iterable[Pending],
    options: LoadOptions,
    advance: Callable[[int], object],
) -> Results:
    number, expected = 0, None
    with closing(_opened_ahead(files, options)) as sources:
        for file, source in sources:
            with turn(conn, to.table.name):
                numbered = not source.survey.fields.id
                to = replace(to, table=table.current(conn, to.table))
                if ledger.has(conn, to.ledger, file):
                    discard(file.input)
                    continue
                if numbered:
                    # Finding the highest of text ids takes a scan, which is repeated only if some
                    # other file has been loaded since the last that was numbered here.
                    scans = to.table.columns["id"] not in INTEGER_BITS
                    loads = ledger.size(conn, to.ledger) if scans else None
                    if loads is None or loads != expected:
                        number = max(number, table.next_number(conn, to.table, options.id_prefix))
                    expected = None if loads is None else loads + 1
                counts, notes = load_file(conn, to, file, source, options, number, advance)
            if numbered:
                number += counts.rows + counts.blank_pages
            yield file, counts, notes


def _opened_ahead(
    files: Iterable[Pending], options: LoadOptions
) -> Generator[tuple[Pending, OpenFile], None, None]:
    """Open a small file while the server stores the last rows of the one before it."""
    rest = iter(files)
    file = next(rest, None)
    early: list[Future[OpenFile]] = []

    def then_open(entries: Iterable[Any], file: Pending | None) -> Iterator[Any]:
        yield from entries
        if file and file.bytes < _SMALL_FILE_BYTES:
            early.append(pool.submit(held.enter_context, opened(file.input, options)))

    with ExitStack() as held, ThreadPoolExecutor(1) as pool:
        while file:
            if early:
                source = early.pop().result()
            else:
                source = held.enter_context(opened(file.input, options))
            with held.pop_all():
                # After a remote file, asking for the next would wait for its download.
                following = None if file.input.remote else next(rest, None)
                yield file, replace(source, entries=then_open(source.entries, following))
            file = following or next(rest, None)


def at_once(
    conn: Connection,
    dsn: str | None,
    to: Destination,
    files: Iterable[Pending],
    options: LoadOptions,
    advance: Callable[[int], object],
) -> Results:
    read, reported = workers.CONTEXT.Value("q", 0), 0

    def tick() -> None:
        nonlocal reported
        now = read.value
        advance(now - reported)
        reported = now

    with (
        turn(conn, to.table.name),
        workers.Pool(options.jobs, _start_worker, read) as pool,
    ):
        # Reads are rolled back to free their locks. An ALTER TABLE would wait for those, and the
        # workers for it, in a circle that the server cannot see.
        with conn.transaction(force_rollback=True):
            to = replace(to, table=table.current(conn, to.table))

        def counted() -> Iterator[tuple[Pending, int]]:
            """Counting first gives the rows the numbers that one job would."""
            counting: deque[tuple[Pending, Future[int]]] = deque()
            for file in files:
                with conn.transaction(force_rollback=True):
                    loaded = ledger.has(conn, to.ledger, file)
                if loaded:
                    discard(file.input)
                    continue
                counting.append((file, pool.submit(_count, file.input, options)))
                if len(counting) == options.jobs:
                    first, count = counting.popleft()
                    yield first, count.result()
            yield from ((file, count.result()) for file, count in counting)

        def tasks(batch: Iterator[tuple[Pending, int]], number: int) -> _Tasks:
            for file, size in batch:
                yield file, pool.submit(_load, dsn, to, file, options, number)
                number += size

        # For the same reason, files that need numbers wait for those before them that bring ids.
        for numbered, batch in groupby(counted(), lambda pair: pair[1] > 0):
            with conn.transaction(force_rollback=True):
                start = table.next_number(conn, to.table, options.id_prefix) if numbered else 0
            for file, (counts, notes) in _drain(tasks(batch, start), options.jobs, tick):
                yield file, counts, notes


def _drain(tasks: _Tasks, jobs: int, tick: Callable[[], None]) -> Iterator[tuple[Pending, Any]]:
    """Keep `jobs` tasks going. After a failure none starts, and those that have started finish."""
    running: dict[Future[Any], Pending] = {}
    failure: BaseException | None = None
    while True:
        try:
            for file, task in islice(tasks, 0 if failure else jobs - len(running)):
                running[task] = file
        except CurateError as error:  # A download failed.
            failure = error
        if not running:
            break
        for done in wait(running, 0.2, FIRST_COMPLETED).done:
            file = running.pop(done)
            failure = failure or done.exception()
            if not done.exception():
                yield file, done.result()
        tick()
    if failure:
        raise failure


def _start_worker(read: Any) -> None:
    global _progress
    _progress = read


def _count(file: Input, options: LoadOptions) -> int:
    try:
        return count_unnumbered(file, options)
    except CurateError:
        return 0  # It fails again in its turn, after the files before it have loaded.


def _load(
    dsn: str | None, to: Destination, file: Pending, options: LoadOptions, number: int
) -> tuple[Counts, list[str]]:
    def advance(size: int) -> None:
        with _progress.get_lock():
            _progress.value += size

    with database.connect(dsn) as conn, opened(file.input, options) as source:
        return load_file(conn, to, file, source, options, number, advance)
