"""Load a corpus, rank its sources by UCE and filter it. "make demo" runs this on a new server."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from bench.common import Connection, print_table, scalar, write_jsonl
from scripts.demo_text import corpus_and_target

PREPARE = """
    CREATE VIEW docs AS
    SELECT id, text, coalesce(meta->>'source', meta->>'topic', meta->>'lang', 'all') AS source
    FROM corpus;

    CREATE VIEW fit AS SELECT text FROM target WHERE id % 2 = 1;
    CREATE TABLE held_out AS SELECT curate.unigram_agg(text) AS words FROM target WHERE id % 2 = 0;
"""

# A tiny source would make every sample tiny, so only the largest are ranked.
RANK_SOURCES = """
    CREATE VIEW largest AS
    SELECT * FROM clean WHERE source IN (
        SELECT source FROM docs GROUP BY source ORDER BY sum(length(text)) DESC LIMIT 12)
"""

DOCUMENTS = """
    SELECT text FROM clean JOIN selected_decisions AS d USING (id)
    WHERE d.kept = %s AND length(text) > 40 ORDER BY d.text_hash LIMIT 5
"""


def load(table: str, path: str) -> None:
    if subprocess.run(["pg-curate", "load", "--no-id", table, "--", path]).returncode:
        sys.exit(1)


def load_inputs() -> None:
    corpus, target = os.environ.get("CORPUS"), os.environ.get("TARGET")
    if corpus and target:
        load("corpus", corpus)
        load("target", target)
    elif corpus or target:
        sys.exit("demo: give both CORPUS and TARGET, or neither")
    else:
        print("Corpus: three dictionaries and some fortune files.")
        print("Target: entries on networking, taken out of one of those dictionaries.", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for table, rows in zip(("corpus", "target"), corpus_and_target(), strict=True):
                path = Path(folder, f"{table}.jsonl")
                write_jsonl(path, rows)
                load(table, str(path))


def operate(db: Connection, call: str) -> None:
    """Show an operation's SQL, run it, and say what it kept."""
    print(f"\nSELECT * FROM curate.{call};", flush=True)
    start = time.perf_counter()
    [(rows_in, rows_out)] = db.execute(f"SELECT rows_in, rows_out FROM curate.{call}")
    print(f"-- kept {rows_out:,} of {rows_in:,} documents in {time.perf_counter() - start:.2f} s")


def rank_sources(db: Connection) -> None:
    db.execute(RANK_SOURCES)
    query = "SELECT name, words, uce FROM curate.compare('largest', 'held_out', 'source')"
    print(f"\n{query};", flush=True)
    print_table(
        "The largest sources, closest to the target first",
        ["Source", "Words", "UCE (bits)"],
        [
            (printable(source), f"{words:,}", f"{uce:.3f}")
            for source, words, uce in db.execute(query)
            if uce is not None
        ],
    )


def compare(db: Connection, relations: dict[str, str]) -> None:
    rows = []
    for name, relation in relations.items():
        [(words, uce)] = db.execute(f"""
            SELECT corpus_words, uce FROM curate.uce_stats(
                (SELECT curate.imprint_agg(text, (SELECT words FROM held_out)) FROM {relation}))
        """).fetchall() or [(0, None)]
        rows.append((name, f"{words or 0:,}", f"{uce:.3f}" if words else "no text is left"))
    title = "UCE on the target rows that the filter never saw (lower is closer)"
    print_table(title, ["Text", "Words", "UCE (bits)"], rows)


def printable(text: str) -> str:
    """Shorten text to one line, without characters that would control the terminal."""
    shown = "".join(char if char.isprintable() else " " for char in text)
    return shown if len(shown) <= 96 else f"{shown[:93]}..."


def show_documents(db: Connection, title: str, kept: bool) -> None:
    print(f"\n### {title}\n")
    for (text,) in db.execute(DOCUMENTS, [kept]):
        print("-", printable(text))


def main() -> None:
    with psycopg.connect(autocommit=True) as db:
        db.execute("CREATE EXTENSION pg_curate")
        load_inputs()
        db.execute(PREPARE)
        if not scalar(db, "SELECT curate.total_words(words) FROM held_out"):
            sys.exit("demo: the target needs at least two rows of text, since half are held out")

        operate(db, "decontaminate('docs', 'target', 'clean')")
        rank_sources(db)
        operate(db, "uce_filter('clean', 'fit', 'selected', keep => 0.2)")
        operate(db, "sample('clean', 'control', keep => 0.2)")
        compare(db, {"before": "clean", "a random fifth": "control", "filtered": "selected"})
        show_documents(db, "Some documents kept", kept=True)
        show_documents(db, "Some documents dropped", kept=False)


if __name__ == "__main__":
    try:
        main()
    except psycopg.Error as error:
        sys.exit(f"demo: {error}")
