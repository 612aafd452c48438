"""Documents and passages beside greedy lines: time, also at ten times the data, and memory."""

from functools import partial

from bench.common import (
    Result,
    load_table,
    megabytes,
    print_results,
    read_rows,
    scalar,
    start_server,
)
from bench.speed import shared
from bench.speed.scaling import private_megabytes, watch
from bench.speed.shared import speedup, time_queries, time_query

DOCUMENTS = "SELECT digest FROM curate.uce_filter('docs', 'target', 'result', keep => 0.2)"
PASSAGES = """
    SELECT digest FROM curate.uce_filter('{}', 'target', 'result', keep => 0.2, unit => 'passage')
"""


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        shared.load_target(db)
        once = time_queries(
            db, [PASSAGES.format("docs"), shared.GREEDY.format("docs"), DOCUMENTS], 2
        )

        shared.copy_tenfold(db, "docs", "tenfold")
        large = float(scalar(db, "SELECT sum(octet_length(text)) FROM tenfold")) / 1e6
        time_passages = partial(time_query, db, PASSAGES.format("tenfold"), 1)
        first, memory = watch(time_passages, partial(private_megabytes, db.info.backend_pid))
        greedy = time_query(db, shared.GREEDY.format("tenfold"), 1)
        passages = min(first, time_passages())

    results = [
        speedup("documents against `greedy` lines", megabytes(rows), once[2], once[1], 4),
        speedup("passages against `greedy` lines", megabytes(rows), once[0], once[1], 4),
        speedup("passages, at ten times the data", large, passages, greedy, 8),
        Result("private memory, at ten times the data", "peak", memory, None, 256, "{:.0f} MB"),
    ]
    print_results("`uce_filter` to a fifth of `dclm`, one core", results)
