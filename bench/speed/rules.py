"""Gopher's rules beside dolma and datatrove, and filter and dedup_lines at ten times the data."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter

from bench.common import (
    ROOT,
    Connection,
    Result,
    Row,
    best_time,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
    write_jsonl,
)
from bench.speed import shared
from bench.speed._growth import tenfold_results
from bench.speed.shared import rate, time_query

GOPHER = "SELECT curate.filter('{}', 'result', presets => '{{gopher}}')"
LINES = "SELECT curate.dedup_lines('{}', 'result')"

# The peers would take minutes on the whole corpus, so they get one row in so many.
PEER_STRIDE = 80

# dolma needs older versions of some libraries than the other peers do.
DOLMA = ROOT / "build" / "dolma"


def install_dolma() -> None:
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, DOLMA], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", DOLMA, "dolma~=1.2.1"], check=True)


def time_dolma(rows: list[Row]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # Importing dolma downloads this model unless it is there. The tagger does not use it.
        Path(folder, "tokenizers", "punkt", "PY3").mkdir(parents=True)
        write_jsonl(path := Path(folder, "rows.jsonl"), rows)
        command = [
            DOLMA / "bin" / "python",
            "-I",
            Path(__file__).with_name("_dolma_gopher.py"),
            path,
        ]
        return float(subprocess.check_output(command, env={**os.environ, "NLTK_DATA": folder}))


def compare_gopher(db: Connection, rows: list[Row]) -> Iterator[Result]:
    """The peers get texts in memory. Our time includes reading them, and storing the decisions."""
    part = rows[::PEER_STRIDE]
    steps = [GopherRepetitionFilter(), GopherQualityFilter()]

    def datatrove() -> None:
        for row in part:
            document = Document(row["text"], str(row["id"]))
            all(step.filter(document) is True for step in steps)

    install_dolma()
    timers = [
        partial(time_query, db, GOPHER.format("docs"), 1),
        partial(time_dolma, part),
        partial(best_time, datatrove, 1),
    ]
    ours, *theirs = in_turns(timers, 2)
    for peer, seconds in zip(["dolma", "datatrove"], theirs, strict=True):
        yield Result(
            f"Gopher's rules against {peer}, which gets 1 row in {PEER_STRIDE}",
            f"{rate(megabytes(rows), ours)} against {rate(megabytes(part), seconds)} MB/s",
            megabytes(rows) / ours / (megabytes(part) / seconds),
            at_least=50,
        )


def main(quick: bool) -> None:
    # One line that every page has is the worst case for counting lines.
    rows = [
        {**row, "text": f"Skip to the content\n{row['text']}"}
        for row in read_rows("corpora/dclm")[:: 20 if quick else 1]
    ]
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        shared.copy_tenfold(db, "docs", "tenfold")
        results = list(compare_gopher(db, rows))
        for name, query in ("`filter`", GOPHER), ("`dedup_lines`", LINES):
            queries = query.format("docs"), query.format("tenfold")
            results += tenfold_results(server, name, *queries, turns=2)
    print_results("Rules and boilerplate, one core", results)
