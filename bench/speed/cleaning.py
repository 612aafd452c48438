"""decontaminate and dedup beside datatrove's n-gram filter and exact deduplication."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from datatrove.data import Document
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.dedup import exact_dedup
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.logging import logger
from datatrove.utils.text import ngrams, simplify_text

from bench.common import (
    Connection,
    Result,
    Row,
    best_time,
    load_table,
    megabytes,
    print_results,
    renumber,
    scalar,
    start_server,
    write_jsonl,
)
from bench.speed import shared
from bench.speed.shared import speedup, time_query

NGRAM = 13

# datatrove's filter would take minutes on the whole corpus, so both sides get every eighth row.
DECONTAMINATE_STRIDE = 8


def store(db: Connection, folder: Path, rows: list[Row]) -> None:
    """Give both sides the same rows: a table named like the folder, and a JSONL file in it."""
    load_table(db, folder.name, rows)
    (folder / "text").mkdir(parents=True)
    write_jsonl(folder / "text" / "rows.jsonl", rows)


def read(folder: Path) -> Iterator[Document]:
    return JsonlReader(str(folder / "text")).run()


def ngram_filter(folder: Path, target: list[Row]) -> NGramsDecontFilter:
    """Index the target with datatrove's parts, since its own indexer insists on lighteval."""
    config = NGramsDecontConfig(n_grams=NGRAM)
    step = NGramsDecontFilter(str(folder), config)
    hashes = {
        step.hash_func(" ".join(ngram))
        for row in target
        for ngram in ngrams(step.tokenizer.word_tokenize(simplify_text(row["text"])), NGRAM)
    }
    np.array(list(hashes), config.hash_config.np_descr).tofile(folder / "target.index.hashes")
    step.load_index_hashes()
    return step


def compare_decontaminate(db: Connection, folder: Path, rows: list[Row]) -> Result:
    store(db, folder, rows)
    step = ngram_filter(folder, shared.load_target(db))
    ours = time_query(db, f"SELECT curate.decontaminate('{folder.name}', 'target', 'result')")
    theirs = best_time(lambda: list(map(step.filter, read(folder))), 1)
    return speedup("`decontaminate` against datatrove", megabytes(rows), ours, theirs, 10)


def compare_dedup(db: Connection, folder: Path, rows: list[Row]) -> Result:
    def content(document: Document) -> str:
        return document.text

    def deduplicate() -> None:
        config = exact_dedup.ExactDedupConfig(content)
        signatures, duplicates = str(folder / "signatures"), str(folder / "duplicates")
        exact_dedup.ExactDedupSignature(signatures, config).run(read(folder))
        exact_dedup.ExactFindDedups(signatures, duplicates, config).run()
        kept.append(
            sum(1 for _ in exact_dedup.ExactDedupFilter(duplicates, config).run(read(folder)))
        )

    store(db, folder, rows)
    ours = time_query(db, f"SELECT curate.dedup('{folder.name}', 'result')")
    kept = [scalar(db, "SELECT count(*) FROM result")]
    theirs = best_time(deduplicate)
    shared.require_same("the number of distinct texts", *kept)
    return speedup("`dedup` against datatrove", megabytes(rows), ours, theirs, 3)


def main(quick: bool) -> None:
    logger.remove()
    rows = shared.web_text(quick)
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server(shared.ONE_PROCESS) as server,
        server.connect() as db,
    ):
        results = [
            compare_decontaminate(db, Path(folder, "part"), rows[::DECONTAMINATE_STRIDE]),
            compare_dedup(db, Path(folder, "repeats"), renumber(rows + rows[::10])),
        ]
    print_results("Cleaning web text, one core", results)
