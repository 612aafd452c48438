"""Runs files one after another, or in worker processes with a connection each."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from itertools import accumulate, groupby, islice
from typing import Any

from pg_curate import database
from pg_curate.database import Connection
from pg_curate.errors import CurateError
from pg_curate.files.paths import Input
from pg_curate.loading import ledger, table
from pg_curate.loading.fields import LoadOptions
from pg_curate.loading.ledger import Counts, Pending
from pg_curate.loading.one_file import Destination, count_unnumbered, load_file, survey
from pg_curate.loading.turns import turn
from pg_curate.loading.values import INTEGER_BITS

Results = Iterator[tuple[Pending, Counts, list[str]]]

_progress: Any = None


def in_turn(
    conn: Connection,
    to: Destination,
    files: list[Pending],
    options: LoadOptions,
    advance: Callable[[int], object],
) -> Results:
    number, expected = 0, None
    for file in files:
        found = survey(file.input, options)
        with turn(conn, to.table.name):
            to = replace(to, table=table.current(conn, to.table))
            if ledger.has(conn, to.ledger, file):
                continue
            if not found.fields.id:
                # Finding the highest of text ids takes a scan, which is repeated only if some
                # other file has been loaded since the last that was numbered here.
                scans = to.table.columns["id"] not in INTEGER_BITS
                loads = ledger.size(conn, to.ledger) if scans else None
                if loads is None or loads != expected:
                    number = table.next_number(conn, to.table, options.id_prefix)
                expected = None if loads is None else loads + 1
            counts, notes = load_file(conn, to, file, found, options, number, advance)
        number += counts.rows
        yield file, counts, notes


def at_once(
    conn: Connection,
    dsn: str | None,
    to: Destination,
    files: list[Pending],
    options: LoadOptions,
    advance: Callable[[int], object],
) -> Results:
    context = multiprocessing.get_context("spawn")
    read, reported = context.Value("q", 0), 0

    def tick() -> None:
        nonlocal reported
        now = read.value
        advance(now - reported)
        reported = now

    with (
        turn(conn, to.table.name),
        ProcessPoolExecutor(options.jobs, context, _start_worker, (read,)) as pool,
    ):
        # Reads are rolled back to free their locks. An ALTER TABLE would wait for those, and the
        # workers for it, in a circle that the server cannot see.
        with conn.transaction(force_rollback=True):
            to = replace(to, table=table.current(conn, to.table))
            files = [file for file in files if not ledger.has(conn, to.ledger, file)]
        # Counting first gives the rows the numbers that one job would. For the same reason,
        # files that need numbers wait for those before them that bring ids.
        counting = ((file, _submit(pool, _count, file.input, options)) for file in files)
        sizes = dict(_drain(counting, options.jobs, tick))
        for numbered, group in groupby(files, lambda file: sizes[file] > 0):
            batch = list(group)
            with conn.transaction(force_rollback=True):
                start = table.next_number(conn, to.table, options.id_prefix) if numbered else 0
            firsts = accumulate((sizes[file] for file in batch), initial=start)
            tasks = (
                (file, _submit(pool, _load, dsn, to, file, options, first))
                for file, first in zip(batch, firsts, strict=False)
            )
            for file, (counts, notes) in _drain(tasks, options.jobs, tick):
                yield file, counts, notes


def _submit(pool: ProcessPoolExecutor, *call: Any) -> Future[Any]:
    """A worker that this starts inherits the mask, so Ctrl-C waits until it can exit quietly."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(*call)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _drain(
    tasks: Iterator[tuple[Pending, Future[Any]]], jobs: int, tick: Callable[[], None]
) -> Iterator[tuple[Pending, Any]]:
    """Keep `jobs` tasks going. After a failure none starts, and those that have started finish."""
    running: dict[Future[Any], Pending] = {}
    failure: BaseException | None = None
    while True:
        running |= {
            task: file for file, task in islice(tasks, 0 if failure else jobs - len(running))
        }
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
    # A command that was started in the background ignores Ctrl-C, and so must its workers.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker that outlived a killed command would race with the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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

    with database.connect(dsn) as conn:
        return load_file(conn, to, file, survey(file.input, options), options, number, advance)
