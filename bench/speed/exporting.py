"""What goes out: a chain beside a table, several jobs, and a report as a document grows."""

import contextlib
import io
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.common import (
    Server,
    in_turns,
    load_table,
    print_results,
    print_table,
    read_rows,
    scalar,
    start_server,
)
from bench.speed import shared
from pg_curate import cli

CHAIN = """
    SELECT curate.filter('docs', 'first', presets => '{gopher}');
    SELECT curate.dedup('first', 'second');
    SELECT curate.dedup_lines('second', 'third');
    SELECT curate.decontaminate('third', 'target', 'fourth');
    CREATE TABLE copied (LIKE docs INCLUDING ALL);
    INSERT INTO copied SELECT id, text FROM fourth ORDER BY id;
    ANALYZE"""


def main(quick: bool) -> None:
    with start_server(shared.ONE_PROCESS) as server, tempfile.TemporaryDirectory() as folder:
        chain_and_jobs(server, Path(folder), quick)
        long_documents(server, Path(folder), quick)


def timed(server: Server, *arguments: object) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*map(str, arguments), "--dsn", server.dsn]):
            raise SystemExit(f"pg-curate {arguments[0]} failed")
    return time.perf_counter() - start


def chain_and_jobs(server: Server, folder: Path, quick: bool) -> None:
    with server.connect() as db:
        load_table(db, "docs", read_rows("corpora/dclm")[:: 50 if quick else 1])
        shared.load_target(db)
        db.execute(CHAIN)
        size = scalar(db, "SELECT sum(octet_length(text)) FROM copied") / 1e6
    export, turns, results = partial(timed, server, "export"), 1 if quick else 3, []
    for ending in "parquet", "jsonl":
        timers = [partial(export, name, folder / f"a.{ending}") for name in ("fourth", "copied")]
        chain, table = in_turns(timers, turns)
        what = f"A chain of four steps against a table of its rows, to .{ending}"
        results.append(shared.time_ratio(what, chain, table, at_most=1.3))
    packed = partial(export, "copied", folder / "a.jsonl.gz", "--shards", 8, "--jobs")
    two, one = in_turns([partial(packed, 2), partial(packed, 1)], min(turns, 2))
    results.append(shared.speedup("`--jobs 2` against one job, to .jsonl.gz", size, two, one, None))
    print_results(f"Exporting {size:.0f} MB of dclm", results)


def long_documents(server: Server, folder: Path, quick: bool) -> None:
    """Every other line goes, which gives the decisions as many ranges as they can have."""
    sizes = [10_000, 100_000] if quick else [20_000, 200_000, 2_000_000, 20_000_000]
    with server.connect() as db:
        load_table(db, "light", [{"id": 1, "text": "light water"}])
        for size in sizes:
            load_table(db, f"long{size}", [{"id": 1, "text": "light\nshoes\n" * (size // 12)}])
            db.execute(f"""SELECT curate.uce_filter('long{size}', 'light', 'cut{size}',
                                                    keep => 0.5, unit => 'line', rounds => 1)""")
    reports = [partial(timed, server, "report", f"cut{n}", folder / "a.html") for n in sizes]
    print_table(
        "`report` on one document of short lines",
        ["Bytes", "Seconds"],
        [(f"{n:,}", f"{s:.2f}") for n, s in zip(sizes, in_turns(reports, 2), strict=True)],
    )
