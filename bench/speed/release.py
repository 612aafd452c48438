"""This build against release 1.1.0: each operation, and a whole chain on long and on short rows."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.common import (
    ROOT,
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
from bench.speed.scaling import private_megabytes, watch

PRICED = "uce_filter('{}', 'target', 'result', keep => 0.2, method => 'priced', unit => '{}')"

# Each with how many times the corpus its table holds. Defaults that differ are spelled out.
OPERATIONS = {
    "`filter`": ("filter('pages', 'result', presets => '{gopher}')", 3),
    "`dedup`": ("dedup('pages', 'result')", 3),
    "near-duplicates": ("dedup('pages', 'result', similarity => 0.8)", 3),
    "`dedup_lines`": ("dedup_lines('pages', 'result')", 3),
    "`decontaminate`": ("decontaminate('pages', 'target', 'result')", 3),
    "`sample`": ("sample('pages', 'result', keep => 0.2)", 3),
    "`prune`": ("prune('pages', 'losses', 'result', quantile => 0.5, rank_by => 'sum')", 3),
    "`priced` documents": (PRICED.format("pages", "document"), 3),
    "passages": (PRICED.format("pages", "passage"), 3),
    "`greedy` lines": ("uce_filter('docs', 'target', 'result', keep => 0.2, unit => 'line')", 1),
}
CHAIN = f"""
    SELECT curate.filter('{{0}}', 'good', {{1}});
    SELECT curate.dedup('good', 'single', similarity => 0.8);
    SELECT curate.dedup_lines('single', 'body');
    SELECT curate.decontaminate('body', 'target', 'clean');
    SELECT curate.{PRICED.format("clean", "passage")}"""
# Gopher's rules would drop nearly every short row, and leave the later steps nothing to do.
SHORT_RULE = """drop_if => '{"few_words": "curate.count_words(text) < 5"}'"""


def time_script(db: Connection, script: str) -> float:
    with db.transaction(force_rollback=True):
        start = time.perf_counter()
        db.execute(script)
        return time.perf_counter() - start


def compare(dbs: Sequence[Connection], what: str, size: float, script: str, goal: float) -> Result:
    ours, theirs = in_turns([partial(time_script, db, script) for db in dbs], 3)
    return shared.speedup(what, size, ours, theirs, goal)


def partitions_memory(db: Connection, count: int) -> Result:
    """Tiny rows, so that what is kept for each partition is all that could grow."""
    db.execute(f"CREATE TABLE parted (LIKE lines) PARTITION BY LIST ((id % {count}))")
    for n in range(count):
        db.execute(f"CREATE TABLE part{n} PARTITION OF parted FOR VALUES IN ({n})")
    db.execute("INSERT INTO parted SELECT * FROM lines WHERE id <= 10000")
    script = CHAIN.format("parted", SHORT_RULE)
    gauge = partial(private_megabytes, db.info.backend_pid)
    _, peak = watch(partial(time_script, db, script), gauge)
    what = f"five steps on {count:,} partitions: private memory"
    return Result(what, "peak", peak, at_most=256, style="{:.0f} MB")


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    lines = shared.short_rows(rows)
    size = megabytes(rows)
    built = subprocess.check_output([ROOT / "scripts/build-release", "1.1.0"], text=True)
    with ExitStack() as stack:
        dbs = [
            stack.enter_context(
                stack.enter_context(start_server(shared.ONE_PROCESS, stage=stage)).connect()
            )
            for stage in (None, Path(built.strip()))
        ]
        for db in dbs:
            load_table(db, "docs", rows)
            load_table(db, "lines", lines)
            shared.load_target(db)
            shared.copy_tenfold(db, "docs", "pages", range(3))
            db.execute("CREATE TABLE losses AS SELECT id, id % 997 AS loss FROM pages; ANALYZE")

        results = [
            compare(dbs, name, copies * size, f"SELECT curate.{call}", 1 / 1.05)
            for name, (call, copies) in OPERATIONS.items()
        ]
        pages = CHAIN.format("pages", "presets => '{gopher}'")
        results.append(compare(dbs, "five steps, on pages", 3 * size, pages, 1.5))
        short = CHAIN.format("lines", SHORT_RULE)
        results.append(compare(dbs, "five steps, on lines as rows", megabytes(lines), short, 2))
        results.append(partitions_memory(dbs[0], 20 if quick else 1000))
    print_results("This build against release 1.1.0", results)
