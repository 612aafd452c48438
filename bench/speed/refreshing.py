"""A refresh by the new rows against a full one, at four and ten times dclm with 1% of it new."""

import time
from collections.abc import Iterator
from functools import partial

from bench.common import (
    Connection,
    Result,
    in_turns,
    load_table,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared

CHAINS = """
    SELECT curate.dedup('pages', 'once');
    SELECT curate.decontaminate('once', 'target', 'clean');
    SELECT curate.sample('clean', 'drawn', keep => 0.2);
    SELECT curate.uce_filter('clean', 'target', 'cut', keep => 0.2, unit => 'passage')"""
LAST_STEPS = {"`sample`": "drawn", "passages": "cut"}


def time_refresh(db: Connection, output: str, only_new: bool) -> float:
    with db.transaction(force_rollback=True):
        start = time.perf_counter()
        db.execute("SELECT curate.refresh(%s, only_new => %s)", [output, only_new])
        seconds = time.perf_counter() - start
    db.execute(f"VACUUM once_decisions, clean_decisions, {output}_decisions")
    return seconds


def measure(db: Connection, copies: int) -> Iterator[Result]:
    db.execute(f"CREATE SCHEMA times_{copies}; SET search_path = times_{copies}, public")
    shared.copy_tenfold(db, "docs", "pages", range(copies))
    db.execute(CHAINS)
    db.execute(
        f"INSERT INTO pages SELECT -id, 'New. ' || text FROM docs WHERE id % {100 // copies} = 1"
    )
    for name, output in LAST_STEPS.items():
        timers = [partial(time_refresh, db, output, only_new) for only_new in (True, False)]
        new, full = in_turns(timers, 2)
        what = f"`dedup`, `decontaminate` and {name}, on {copies} times `dclm`"
        yield Result(what, f"{new:.3g} s against {full:.3g} s", new / full, None, 0.1, "{:.1%}")


def main(quick: bool) -> None:
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", read_rows("corpora/dclm")[:: 49 if quick else 1])
        shared.load_target(db)
        results = [result for copies in (4, 10) for result in measure(db, copies)]
    print_results("`only_new` against a full refresh, with 1% of the rows new", results)
