"""Counting the words of web text, beside DuckDB and plain PostgreSQL."""

from functools import partial

import duckdb
import pyarrow as pa

from bench.common import (
    Result,
    Row,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    start_server,
)
from bench.speed import shared
from bench.speed.shared import speedup, time_query

# ascii() fetches and decompresses the whole value, and then looks at one character.
READ_ONLY = "SELECT sum(ascii(text)) FROM docs"
DUCKDB_COUNT = r"""
    SELECT sum(count) FROM (
        SELECT count(*) AS count
        FROM (SELECT unnest(regexp_extract_all(text, '[\p{L}\p{N}_]+')) AS word FROM docs)
        GROUP BY word
    )
"""


def time_duckdb(rows: list[Row]) -> float:
    with duckdb.connect(config={"threads": 1}) as duck:
        duck.from_arrow(pa.table({"text": [row["text"] for row in rows]})).create("docs")
        return best_time(lambda: duck.execute(DUCKDB_COUNT).fetchall(), 1)


def main(quick: bool) -> None:
    rows = shared.web_text(quick)
    size = megabytes(rows)
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        shared.load_target(db)
        db.execute("SET work_mem = '256MB'")
        fast = (shared.UNIGRAM_AGG.format("docs"), shared.UCE_AGG.format("docs"), READ_ONLY)
        timers = [
            *(partial(time_query, db, query, 5) for query in fast),
            partial(time_query, db, shared.PLAIN_COUNT.format("docs"), 1),
            partial(time_duckdb, rows),
        ]
        unigram, uce, reading, plain, duck = in_turns(timers, 3)

    results = []
    for name, seconds in (("unigram_agg", unigram), ("uce_agg", uce)):
        share = speedup(f"`{name}` against only reading the text", size, seconds, reading, None)
        results += [
            speedup(f"`{name}` against DuckDB {duckdb.__version__}", size, seconds, duck, 10),
            speedup(f"`{name}` against plain PostgreSQL", size, seconds, plain, 50),
            Result(share.what, share.measured, share.figure, style="{:.0%}"),
        ]
    print_results(f"Counting words in {size:.1f} MB of web text, one core", results)
