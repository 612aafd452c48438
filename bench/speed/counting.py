"""Counting the words of web text, beside ClickHouse and beside only reading the text."""

import tempfile
from functools import partial
from pathlib import Path

from chdb.session import Session

from bench.common import (
    Result,
    Row,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    scalar,
    start_server,
    write_jsonl,
)
from bench.speed import shared
from bench.speed.shared import speedup, time_query

# ascii() fetches and decompresses the whole value, and then looks at one character.
READ_ONLY = "SELECT sum(ascii(text)) FROM docs"
CLICKHOUSE_COUNT = """
    SELECT sum(count) FROM (
        SELECT count() AS count FROM docs GROUP BY arrayJoin(tokens(text))
    )
"""


def load_clickhouse(session: Session, rows: list[Row]) -> None:
    """Make the table "docs" in memory, uncompressed, and let queries use one thread."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "docs.jsonl")
        write_jsonl(path, rows)
        session.query(f"CREATE TABLE docs ENGINE = Memory AS SELECT text FROM file('{path}')")
    session.query("SET max_threads = 1")


def main(quick: bool) -> None:
    rows = shared.web_text(quick)
    size = megabytes(rows)
    queries = (shared.UNIGRAM_AGG.format("docs"), shared.UCE_AGG.format("docs"), READ_ONLY)
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db, Session() as session:
        load_table(db, "docs", rows)
        shared.load_target(db)
        load_clickhouse(session, rows)
        ask = partial(session.query, CLICKHOUSE_COUNT)

        # tokens() splits at "_", does not normalise, and takes all outside ASCII for letters.
        ours, theirs = scalar(db, queries[0]), int(str(ask()))
        shared.require_same("the number of words, within 2%", True, abs(ours / theirs - 1) < 0.02)

        timers = [partial(time_query, db, query, 3) for query in queries]
        unigram, uce, reading, clickhouse = in_turns([*timers, partial(best_time, ask)], 9)
        peer = "ClickHouse " + str(session.query("SELECT version()", "TSV")).strip()

    results = []
    for name, seconds, goal in (("unigram_agg", unigram, 2.25), ("uce_agg", uce, 3)):
        share = speedup(f"`{name}` against only reading the text", size, seconds, reading, None)
        results += [
            speedup(f"`{name}` against {peer}", size, seconds, clickhouse, goal),
            Result(share.what, share.measured, share.figure, style="{:.0%}"),
        ]
    print_results(f"Counting words in {size:.1f} MB of web text, one core", results)
