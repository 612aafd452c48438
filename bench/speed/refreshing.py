"""A refresh by the new rows against a full one, at ten times dclm with 1% of it new."""

import time

from bench.common import (
    Connection,
    Result,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared

LAST_STEPS = {
    "`sample`": "sample('clean', 'last', keep => 0.2)",
    "passages": "uce_filter('clean', 'target', 'last', keep => 0.2, unit => 'passage')",
}


def time_refresh(db: Connection, only_new: bool) -> float:
    with db.transaction(force_rollback=True):
        start = time.perf_counter()
        db.execute("SELECT curate.refresh('last', only_new => %s)", [only_new])
        seconds = time.perf_counter() - start
    db.execute("VACUUM once_decisions, clean_decisions, last_decisions")
    return seconds


def measure(db: Connection, name: str, last_step: str) -> Result:
    db.execute(f"""
        DELETE FROM pages WHERE id < 0;
        SELECT curate.dedup('pages', 'once', replace => true);
        SELECT curate.decontaminate('once', 'target', 'clean', replace => true);
        SELECT curate.{last_step};
        INSERT INTO pages SELECT -id, 'New. ' || text FROM docs WHERE id % 10 = 1""")
    new, full = in_turns([lambda: time_refresh(db, True), lambda: time_refresh(db, False)], 2)
    db.execute("SELECT curate.drop_selection('last')")
    what = f"`dedup`, `decontaminate` and {name}: `only_new` against a full refresh"
    return Result(what, f"{new:.3g} s against {full:.3g} s", new / full, None, 0.1, "{:.1%}")


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        shared.load_target(db)
        shared.copy_tenfold(db, "docs", "pages")
        results = [measure(db, *step) for step in LAST_STEPS.items()]
    print_results(f"Refreshing {10 * megabytes(rows):.0f} MB of web text, 1% of it new", results)
