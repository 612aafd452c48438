"""uce_filter beside the UCE paper's method in Python, and beside DSIR."""

import math
import re
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

from data_selection import HashedNgramDSIR

from bench.common import (
    Row,
    best_time,
    load_table,
    megabytes,
    print_results,
    start_server,
    write_jsonl,
)
from bench.speed import shared
from bench.speed.shared import PASSAGES, speedup, time_queries, time_query

# DSIR would take minutes on the whole corpus, so both sides get every fourth document.
DSIR_STRIDE = 4

SAME_AS_PAPER = """
    SELECT curate.uce_filter('docs', 'target', 'as_paper', keep_units => 0.2,
                             unit => 'document', method => 'one_shot', tokenizer => 'simple')
"""


def words(row: Row) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", row["text"]))


def paper_filter(rows: list[Row], target_rows: list[Row], keep: float) -> set[int]:
    """Count the corpus in one pass, score each document in a second, and return the ids kept."""
    target = Counter(word for row in target_rows for word in words(row))
    target_size = target.total()
    shares = {word: count / target_size for word, count in target.items()}
    corpus: Counter[str] = Counter()
    for row in rows:
        corpus.update(words(row))
    size = corpus.total() + sum(word not in corpus for word in target)

    def delta(row: Row) -> float:
        counts = Counter(words(row))
        size_after, change = size - counts.total(), 0.0
        for word in counts.keys() & shares.keys():
            left = corpus[word] - counts[word]
            size_after += left == 0
            change += shares[word] * math.log2(corpus[word] / max(left, 1))
        return change + math.log2(size_after / size)

    ranked = sorted(rows, key=lambda row: (delta(row), -row["id"]))
    return {row["id"] for row in ranked[math.floor(len(rows) * (1 - keep)) :]}


def time_dsir(rows: list[Row], target_rows: list[Row]) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus, target = folder / "corpus.jsonl", folder / "target.jsonl"
        write_jsonl(corpus, rows)
        write_jsonl(target, target_rows)

        def select() -> None:
            dsir = HashedNgramDSIR([str(corpus)], [str(target)], str(folder / "cache"), num_proc=1)
            dsir.fit_importance_estimator()
            dsir.compute_importance_weights()
            dsir.resample(str(folder / "selected"), len(rows) // 5)

        return best_time(select, 1)


def main(quick: bool) -> None:
    rows = shared.web_text(quick)
    part = rows[::DSIR_STRIDE]
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        load_table(db, "part", part)
        target = shared.load_target(db)
        one_shot = time_query(db, shared.ONE_SHOT.format("docs"))
        queries = [shared.GREEDY.format("part"), PASSAGES.format("part"), PASSAGES.format("docs")]
        greedy, passages, all_passages = time_queries(db, queries, 3)
        db.execute(SAME_AS_PAPER)
        kept = [{key for (key,) in db.execute("SELECT id FROM as_paper")}]

    paper = best_time(lambda: kept.append(paper_filter(rows, target, 0.2)), 1)
    shared.require_same("the documents kept", *kept)
    dsir = time_dsir(part, target)
    results = [
        speedup("`one_shot` documents against Python", megabytes(rows), one_shot, paper, 10),
        speedup("`greedy` lines against DSIR", megabytes(part), greedy, dsir, 25),
        speedup("passages against DSIR", megabytes(part), passages, dsir, None),
        # DSIR's time grows in step with the text, whereas prices are fitted to a bounded sample.
        speedup(
            "passages of all the text against DSIR's rate on the quarter",
            megabytes(rows),
            all_passages,
            dsir * megabytes(rows) / megabytes(part),
            100,
        ),
    ]
    print_results("`uce_filter` to a fifth of the web text, one core", results)
