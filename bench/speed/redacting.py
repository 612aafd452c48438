"""redact beside datatrove's PII formatter, and on text that is nothing but near misses."""

from collections.abc import Iterator
from functools import partial

from datatrove.pipeline.formatters import PIIFormatter

from bench.common import (
    Connection,
    Result,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    renumber,
    start_server,
)
from bench.speed import shared
from bench.speed.shared import rate, speedup, time_queries, time_query, time_ratio

REDACT = "SELECT curate.redact('{}', 'result')"
FIND = "SELECT count(*) FROM curate.find_private(repeat('{}', {}))"
NEAR_MISSES = ["a-", "a.", "a@", "a@b.", "1", "1.", "1 ", "2000:", "DE12 ", "password=", "%20a"]

# With fewer, making the output's view and record would be much of the time.
COPIES = 4
# datatrove gets one row in so many.
PEER_STRIDE = 29


def throughput(db: Connection, quick: bool) -> Iterator[Result]:
    formatter = PIIFormatter()
    corpora = {
        "web text": renumber(shared.web_text(quick) * COPIES),
        "code, mathematics and forums": read_rows("corpora/pile", "corpora/genres")[
            :: 50 if quick else 1
        ],
    }
    for number, (name, rows) in enumerate(corpora.items()):
        load_table(db, f"docs_{number}", rows)
        some, size = rows[::PEER_STRIDE], megabytes(rows)
        ours, theirs = in_turns(
            [
                partial(time_query, db, REDACT.format(f"docs_{number}"), 2),
                partial(
                    best_time, lambda some=some: [formatter.format(r["text"]) for r in some], 1
                ),
            ],
            1 if quick else 3,
        )
        theirs *= size / megabytes(some)
        goals = (20, 200) if name == "web text" else (None, None)
        yield speedup(f"{name}, against datatrove", size, ours, theirs, goals[0])
        yield Result(name, f"{size:.1f} MB", size / ours, goals[1], style="{:,.0f} MB/s")


def near_misses(db: Connection, size: int) -> Iterator[Result]:
    for unit in NEAR_MISSES:
        queries = [FIND.format(unit, times * size // len(unit)) for times in (1, 10)]
        once, tenfold = time_queries(db, queries, 3)
        what = f"`{unit}` repeated, at {rate(size / 1e5, tenfold)} MB/s: ten times as much"
        yield time_ratio(what, tenfold, once, at_most=12)


def main(quick: bool) -> None:
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        print_results("Redacting, on one core", throughput(db, quick))
        print_results("Near misses", near_misses(db, 10_000 if quick else 200_000))
