"""Gopher's rules beside polars-textproc, dolma and datatrove, and at ten times the data."""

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
ANY_LANGUAGE = "SELECT curate.filter('{}', 'result', presets => '{{any_language}}')"

# The peers would take minutes on the whole corpus, so they get one row in so many.
PYTHON_STRIDE = 160
COMPILED_STRIDE = 5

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


def time_polars(rows: list[Row]) -> float:
    """It has only the rules on n-grams, which are the costly ones."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars
    from polars_textproc import repetition_signals

    texts = polars.DataFrame({"text": [row["text"] for row in rows]})
    return best_time(lambda: texts.select(repetition_signals("text", tokenizer_pattern=r"\S+")), 1)


def compare_gopher(db: Connection, rows: list[Row]) -> Iterator[Result]:
    """The peers get texts in memory. Our time includes reading them, and storing the decisions."""
    part = rows[::PYTHON_STRIDE]
    steps = [GopherRepetitionFilter(), GopherQualityFilter()]

    def datatrove() -> None:
        for row in part:
            document = Document(row["text"], str(row["id"]))
            all(step.filter(document) is True for step in steps)

    install_dolma()
    timers = [
        partial(time_query, db, GOPHER.format("docs"), 1),
        partial(time_query, db, ANY_LANGUAGE.format("docs"), 1),
        partial(time_polars, rows[::COMPILED_STRIDE]),
        partial(time_dolma, part),
        partial(best_time, datatrove, 1),
    ]
    ours, any_language, *theirs = in_turns(timers, 2)
    peers = {"polars-textproc": COMPILED_STRIDE, "dolma": PYTHON_STRIDE, "datatrove": PYTHON_STRIDE}
    for (peer, stride), seconds in zip(peers.items(), theirs, strict=True):
        size = megabytes(rows[::stride])
        yield Result(
            f"Gopher's rules against {peer}, which gets 1 row in {stride}",
            f"{rate(megabytes(rows), ours)} against {rate(size, seconds)} MB/s",
            megabytes(rows) / ours / (size / seconds),
            at_least=10 if stride == COMPILED_STRIDE else 50,
        )
    yield shared.time_ratio("`any_language` against `gopher`", any_language, ours)


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 20 if quick else 1]
    with start_server(shared.ONE_PROCESS) as server, server.connect() as db:
        load_table(db, "docs", rows)
        results = list(compare_gopher(db, rows))
        load_table(db, "part", rows[::3])
        shared.copy_tenfold(db, "part", "tenfold")
        queries = GOPHER.format("part"), GOPHER.format("tenfold")
        results += tenfold_results(server, "`filter`", *queries, turns=2)
    print_results("Rules, one core", results)
