"""dedup_lines beside a count of lines in Python, and at ten times the data."""

from collections import Counter
from functools import partial

from bench.common import (
    Row,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared
from bench.speed._growth import tenfold_results

LINES = "SELECT curate.dedup_lines('{}', 'result')"


def count_in_python(rows: list[Row]) -> list[str]:
    """Remove every line that over five texts hold, with all of them in memory."""
    pages = [row["text"].split("\n") for row in rows]
    holders = Counter(line for page in pages for line in set(map(str.strip, page)))
    return ["\n".join(line for line in page if holders[line.strip()] <= 5) for page in pages]


def main(quick: bool) -> None:
    # A menu and a footer on every page are the worst case, since every row is then edited.
    pages = [
        {**row, "text": f"Home | News | Contact\n{row['text']}\n© {1990 + row['id'] % 30} Example"}
        for row in read_rows("corpora/dclm")[:: 20 if quick else 1]
    ]
    results = []
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        for table, rows in {"pages": pages, "lines": shared.short_rows(pages)}.items():
            load_table(db, table, rows)
            timers = [
                partial(shared.time_query, db, LINES.format(table), 1),
                partial(best_time, partial(count_in_python, rows), 1),
            ]
            what = f"{table} as rows, against a plain count in Python that reads and stores nothing"
            results.append(shared.speedup(what, megabytes(rows), *in_turns(timers, 2), None))
        shared.copy_tenfold(db, "pages", "tenfold")
        queries = LINES.format("pages"), LINES.format("tenfold")
        results += tenfold_results(server, "`dedup_lines`", *queries, turns=2)
    print_results("Boilerplate in `dclm`, one core", results)
