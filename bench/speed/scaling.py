"""Time and memory at ten times the data, a second process, and prices beside greedy lines."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.common import (
    Result,
    Server,
    in_turns,
    load_table,
    megabytes,
    print_results,
    scalar,
    start_server,
)
from bench.speed import shared
from bench.speed.shared import speedup, time_query, time_ratio

DOCUMENTS = "SELECT digest FROM curate.uce_filter('docs', 'target', 'result', keep => 0.2)"
GREEDY = "`greedy` lines"

# Each job with the number of runs that it gets.
JOBS = {
    "`uce_agg`": (shared.UCE_AGG, 5),
    "`one_shot` documents": (shared.ONE_SHOT, 3),
    GREEDY: (shared.GREEDY, 2),
}


def watch(work: Callable[[], float], gauge: Callable[[], float]) -> tuple[float, float]:
    """Return the result of the work, and the gauge's highest reading while it ran."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        peak = gauge()
        while wait([running], timeout=0.01).not_done:
            peak = max(peak, gauge())
        return running.result(), peak


def private_megabytes(pid: int) -> float:
    """Read a process's resident memory, less shared buffers and mapped files."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+) kB", status)[0]) * 1024 / 1e6


class Growth(NamedTuple):
    """A job's seconds on the table "docs", on "tenfold", and there with a worker. Its megabytes."""

    small: float
    large: float
    parallel: float
    memory: float

    def results(self, name: str) -> Iterator[Result]:
        small, large, parallel, memory = self
        yield time_ratio(f"{name}: ten times the data against once", large, small, at_most=11)
        yield time_ratio(f"{name}: one process against two", large, parallel, at_least=1.7)
        yield Result(f"{name}: private memory", "peak", memory, at_most=256, style="{:.0f} MB")


def measure(server: Server, query: str, turns: int) -> Growth:
    with server.connect() as one, server.connect() as two:
        pid, peaks = one.info.backend_pid, []
        one.execute(f"SET {shared.ONE_PROCESS}")
        two.execute("SET max_parallel_workers_per_gather = 1")

        def time_large() -> float:
            work = partial(time_query, one, query.format("tenfold"), 1)
            seconds, peak = watch(work, lambda: private_megabytes(pid))
            peaks.append(peak)
            return seconds

        time_small = partial(time_query, one, query.format("docs"), 1)
        time_parallel = partial(time_query, two, query.format("tenfold"), 1)
        small, large, parallel = in_turns([time_small, time_large, time_parallel], turns)
    return Growth(small, large, parallel, max(peaks))


def beside_greedy(server: Server, size: float, greedy: Growth) -> Iterator[Result]:
    with server.connect() as db:
        db.execute(f"SET {shared.ONE_PROCESS}")
        documents, once = shared.time_queries(db, [DOCUMENTS, shared.PASSAGES.format("docs")], 2)
        tenfold, memory = watch(
            partial(time_query, db, shared.PASSAGES.format("tenfold"), 2),
            partial(private_megabytes, db.info.backend_pid),
        )
    yield speedup(f"documents against {GREEDY}", size, documents, greedy.small, 4)
    yield speedup(f"passages against {GREEDY}", size, once, greedy.small, 4)
    yield speedup("the same at ten times the data", 10 * size, tenfold, greedy.large, 8)
    yield Result("passages: private memory", "peak", memory, at_most=256, style="{:.0f} MB")


def default_workers(server: Server) -> Result:
    """Count the workers on a table whose heap is tiny, because its text is all in TOAST."""
    workers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'"
    with server.connect() as db, server.connect() as observer:
        db.execute("CREATE TABLE long (LIKE docs INCLUDING ALL)")
        db.execute("INSERT INTO long SELECT id / 50, string_agg(text, E'\\n') FROM docs GROUP BY 1")
        db.execute("ANALYZE long")
        _, peak = watch(
            lambda: time_query(db, shared.GREEDY.format("long"), 1),
            lambda: scalar(observer, workers),
        )
    what = "`uce_filter`: workers on long documents"
    return Result(what, "default settings", peak, at_least=1, style="{:.0f}")


def main(quick: bool) -> None:
    rows = shared.web_text(quick)
    with start_server() as server:
        with server.connect() as db:
            load_table(db, "docs", rows)
            shared.load_target(db)
            shared.copy_tenfold(db, "docs", "tenfold")
        growths = {name: measure(server, *job) for name, job in JOBS.items()}
        results = [result for name, growth in growths.items() for result in growth.results(name)]
        results += beside_greedy(server, megabytes(rows), growths[GREEDY])
        results.append(default_workers(server))
    print_results(f"Scaling to {10 * megabytes(rows):.0f} MB of web text", results)
