"""dedup beside datatrove, rensa and Daft, at ten times the data, and on many copies of a page."""

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench.common import (
    Connection,
    Result,
    Row,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    renumber,
    scalar,
    start_server,
    write_jsonl,
)
from bench.speed import shared
from bench.speed._growth import tenfold_results
from bench.speed.shared import speedup, time_query

NEAR = "SELECT curate.dedup('{}', 'result', similarity => 0.8)"

# FineWeb's setting, which gives the peers fewer hashes to work out than dedup has.
BANDS, BAND_WIDTH = 14, 8


def compare_copies(db: Connection, folder: Path, rows: list[Row]) -> Result:
    from datatrove.data import Document
    from datatrove.pipeline.dedup import exact_dedup
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.utils.logging import logger

    def content(document: Document) -> bytes:
        return document.text.encode()

    def deduplicate() -> None:
        read = JsonlReader(str(folder / "text")).run
        config = exact_dedup.ExactDedupConfig(content)
        signatures, duplicates = str(folder / "signatures"), str(folder / "duplicates")
        exact_dedup.ExactDedupSignature(signatures, config).run(read())
        exact_dedup.ExactFindDedups(signatures, duplicates, config).run()
        kept.append(sum(1 for _ in exact_dedup.ExactDedupFilter(duplicates, config).run(read())))

    logger.remove()
    load_table(db, "repeats", rows)
    (folder / "text").mkdir()
    write_jsonl(folder / "text" / "rows.jsonl", rows)
    ours = time_query(db, "SELECT curate.dedup('repeats', 'result')")
    kept = [scalar(db, "SELECT count(*) FROM result")]
    theirs = best_time(deduplicate, 2)
    shared.require_same("the number of distinct texts", *kept)
    return speedup("equal texts, against datatrove", megabytes(rows), ours, theirs, 3)


def run_daft(ids: list[int], texts: list[str]) -> tuple[float, int]:
    """Return the time that Daft takes on one core, from text in memory, and the rows it drops.

    It drops every row that shares a band with an earlier one, and checks no candidate.
    """
    os.environ.update(DO_NOT_TRACK="true", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import daft
    from daft import col, functions

    docs = daft.from_pydict({"id": ids, "text": texts}).collect()
    start = time.perf_counter()
    words = functions.normalize(col("text"), remove_punct=True, lowercase=True, white_space=True)
    hashes = functions.minhash(
        words, num_hashes=BANDS * BAND_WIDTH, ngram_size=5, hash_function="xxhash"
    )
    bands = docs.select("id", functions.chunk(hashes, BAND_WIDTH).alias("band"))
    buckets = bands.explode("band").select("id", functions.hash(col("band")).alias("key")).collect()
    firsts = buckets.groupby("key").agg(col("id").min().alias("first"))
    later = buckets.join(firsts, on="key").where(col("id") != col("first"))
    dropped = later.select("id").distinct().count_rows()
    return time.perf_counter() - start, dropped


def run_rensa(ids: list[int], texts: list[str]) -> tuple[float, int]:
    """The same for rensa. It cannot split a text, so it gets the 5-grams for nothing."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    from rensa import RMinHash, RMinHashLSH

    words = (re.findall(r"\w+", text.lower()) for text in texts)
    shingles = [[" ".join(own[i : i + 5]) for i in range(len(own) - 4)] for own in words]
    start = time.perf_counter()
    signatures = RMinHash.from_token_sets(shingles, num_perm=BANDS * BAND_WIDTH, seed=0)
    index = RMinHashLSH(threshold=0.8, num_perm=BANDS * BAND_WIDTH, num_bands=BANDS)
    dropped = 0
    for key, signature in zip(ids, signatures, strict=True):
        if index.query(signature):
            dropped += 1
        else:
            index.insert(key, signature)
    return time.perf_counter() - start, dropped


def compare_near_duplicates(db: Connection, rows: list[Row]) -> Iterator[Result]:
    def time_peer(name: str) -> float:
        columns = [row["id"] for row in rows], [row["text"] for row in rows]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, dropped[name] = pool.submit(peers[name], *columns).result()
        return seconds

    peers = {"rensa, given the 5-grams": run_rensa, "Daft": run_daft}
    dropped: dict[str, int] = {}
    load_table(db, "edited", rows)
    timers = [partial(time_peer, name) for name in peers]
    ours, *theirs = in_turns([partial(time_query, db, NEAR.format("edited"), 2), *timers], 2)
    found = scalar(db, "SELECT count(*) FROM result_decisions WHERE NOT kept")
    for name, seconds in zip(peers, theirs, strict=True):
        goal = 3 if name == "Daft" else 1
        yield speedup(f"near-duplicates, against {name}", megabytes(rows), ours, seconds, goal)
        yield Result(
            f"near-duplicates: rows dropped, against {name}",
            f"{found:,} against {dropped[name]:,}",
            found / dropped[name],
        )
    stored = scalar(db, "SELECT pg_total_relation_size('result_decisions')") / len(rows)
    yield Result("near-duplicates: stored a row", "with the index", stored, None, 1000, "{:.0f} B")


def make_copies(db: Connection, table: str, count: int) -> None:
    """Fill a table with one page of 100 words. Every other copy ends with a number of its own."""
    db.execute(f"""
        CREATE TABLE {table} AS
        SELECT id, page || CASE id % 2 WHEN 0 THEN '' ELSE ' ' || id END AS text
        FROM generate_series(1, {count}) id,
             (SELECT string_agg('w' || n, ' ') FROM generate_series(1, 100) n) p (page)""")
    db.execute(f"VACUUM ANALYZE {table}")


def main(quick: bool) -> None:
    rows = shared.web_text(quick)[::3]
    edited = [{"text": row["text"] + "\nShare this page"} for row in rows[::10]]
    copies = 10_000 if quick else 500_000
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server(shared.ONE_PROCESS) as server,
        server.connect() as db,
    ):
        results = [compare_copies(db, Path(folder), renumber(rows + rows[::10]))]
        results += compare_near_duplicates(db, renumber(rows + edited))

        shared.copy_tenfold(db, "edited", "tenfold")
        queries = NEAR.format("edited"), NEAR.format("tenfold")
        results += tenfold_results(server, "near-duplicates", *queries, turns=2)

        load_table(db, "lines", renumber(shared.short_rows(rows)[::2]))
        shared.copy_tenfold(db, "lines", "more_lines")
        queries = NEAR.format("lines"), NEAR.format("more_lines")
        results += tenfold_results(server, "near-duplicates among short rows", *queries, turns=2)

        make_copies(db, "few", copies // 10)
        make_copies(db, "many", copies)
        name = f"{copies:,} copies of a page"
        results += tenfold_results(server, name, NEAR.format("few"), NEAR.format("many"), turns=1)
        shared.require_same("the copies that stay", 1, scalar(db, "SELECT count(*) FROM result"))
    print_results("Duplicates in web text, one core", results)
