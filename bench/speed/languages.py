"""Counting words in eleven languages, beside plain PostgreSQL or ICU's break iterator."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench.common import (
    Row,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared
from bench.speed.shared import speedup, time_query

WITHOUT_SPACES = ("zho-CN", "zho-TW", "jpn", "tha")


def compile_icu_program(folder: Path) -> Path:
    program = folder / "icu_breaks"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "icu-uc"], text=True)
    source = Path(__file__).with_name("icu_breaks.c")
    subprocess.run(["cc", "-O2", source, "-o", program, *flags.split()], check=True)
    return program


def time_icu(program: Path, rows: list[Row]) -> float:
    # "utf-16" is in native byte order, after a two-byte mark.
    documents = "".join(row["text"] + "\0" for row in rows).encode("utf-16")[2:]
    return float(subprocess.check_output([program], input=documents))


def main(quick: bool) -> None:
    news = read_rows("corpora/ntrex")[:: 10 if quick else 1]
    results = []
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server(shared.ONE_PROCESS, "work_mem = '256MB'") as server,
        server.connect() as db,
    ):
        program = compile_icu_program(Path(folder))
        for language in sorted({row["lang"] for row in news}):
            rows = [row for row in news if row["lang"] == language]
            db.execute("DROP TABLE IF EXISTS docs")
            load_table(db, "docs", rows)
            time_ours = partial(time_query, db, shared.UNIGRAM_AGG.format("docs"), 9)
            if language in WITHOUT_SPACES:
                peer, goal, time_peer = "ICU alone", 0.7, partial(time_icu, program, rows)
            else:
                peer, goal = "plain PostgreSQL", 10
                time_peer = partial(time_query, db, shared.PLAIN_COUNT.format("docs"), 5)
            ours, theirs = in_turns([time_ours, time_peer], 3)
            what = f"`{language}` against {peer}"
            results.append(speedup(what, megabytes(rows), ours, theirs, goal))
    print_results("`unigram_agg` on news in each language, one core", results)
