"""This build against release 1.0.0, which is built from the repository's history."""

import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.common import (
    ROOT,
    Connection,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared

RELEASE = "64044c3fdeff4a7908e30584e6e0c6ef05f37ce5"

# Release 1.0.0 has no such argument, and never looks for overlap.
RUNS_ONLY = ", overlap => NULL"

# Each with the table that it reads. Greedy rounds are slow enough to time on the smaller one.
OPERATIONS = {
    "`dedup`": ("dedup('pages', 'result')", 10),
    "`decontaminate`": ("decontaminate('pages', 'target', 'result')", 10),
    "`decontaminate` by runs alone": (f"decontaminate('pages', 'target', 'result'{RUNS_ONLY})", 10),
    "`sample`": ("sample('pages', 'result', keep => 0.2)", 10),
    "`prune`": ("prune('pages', 'losses', 'result', quantile => 0.5, rank_by => 'sum')", 10),
    "`one_shot` documents": (
        "uce_filter('pages', 'target', 'result', keep => 0.2, unit => 'document',"
        " method => 'one_shot')",
        10,
    ),
    "`greedy` lines": ("uce_filter('docs', 'target', 'result', keep => 0.2, unit => 'line')", 1),
}
CLEAN = """SELECT curate.dedup('docs', 'once');
           SELECT curate.decontaminate('once', 'target', 'clean');"""
OLD_CHAIN = f"""{CLEAN}
    SELECT curate.uce_filter('clean', 'target', 'relevant', keep => 0.4, unit => 'document',
                             method => 'greedy');
    SELECT curate.uce_filter('relevant', 'target', 'science', keep => 0.5, unit => 'line')"""
NEW_CHAIN = f"""{CLEAN}
    SELECT curate.uce_filter('clean', 'target', 'science', keep => 0.2, unit => 'passage')"""


def build_release() -> Path:
    folder = ROOT / "build" / "release"
    folder.mkdir(parents=True, exist_ok=True)
    sources = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=sources, check=True)
    stage = folder / "stage"
    subprocess.run(["make", "-s", "-C", folder, "stage", f"PG_CURATE_STAGE={stage}"], check=True)
    return stage


def time_script(db: Connection, script: str) -> float:
    with db.transaction(force_rollback=True):
        start = time.perf_counter()
        db.execute(script)
        return time.perf_counter() - start


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    size = megabytes(rows)
    with ExitStack() as stack:
        new, old = (
            stack.enter_context(
                stack.enter_context(start_server(shared.ONE_PROCESS, stage=stage)).connect()
            )
            for stage in (None, build_release())
        )
        for db in (new, old):
            load_table(db, "docs", rows)
            shared.load_target(db)
            shared.copy_tenfold(db, "docs", "pages")
            db.execute("CREATE TABLE losses AS SELECT id, id % 997 AS loss FROM pages; ANALYZE")

        results = []
        for name, (call, copies) in OPERATIONS.items():
            old_call = call.replace(RUNS_ONLY, "")
            timers = [
                partial(time_script, new, f"SELECT curate.{call}"),
                partial(time_script, old, f"SELECT curate.{old_call}"),
            ]
            ours, theirs = in_turns(timers, 3)
            results.append(shared.speedup(name, copies * size, ours, theirs, 1 / 1.1))
        timers = [partial(time_script, new, NEW_CHAIN), partial(time_script, old, OLD_CHAIN)]
        ours, theirs = in_turns(timers, 3)
        what = "`dedup`, `decontaminate` and passages, against documents and then lines"
        results.append(shared.speedup(what, size, ours, theirs, 4))
    print_results("This build against release 1.0.0", results)
