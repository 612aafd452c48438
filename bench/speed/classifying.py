"""classify beside fastText and its faster builds, and the memory that a large model takes."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any

import fasttext
import psutil

from bench.common import (
    DATA,
    ROOT,
    Result,
    Row,
    Server,
    in_turns,
    load_table,
    megabytes,
    print_results,
    read_rows,
    start_server,
)
from bench.speed import shared
from bench.speed.shared import require_same, speedup, time_query

# Each build's requirement and module. Two of the modules have one name, so each gets a folder.
BUILDS = {"fasttext-new~=0.1.0": "fasttext_new", "fasttext-turbo~=0.1.0": "fasttext"}

# A peer gets its texts in memory, without line breaks, and its model loaded. Ours reads the table,
# and writes its decisions.
RUN_PEER = """
import importlib, json, os, sys, time
folder, module, path, texts = sys.argv[1:]
os.environ["RAYON_NUM_THREADS"] = "1"
sys.path.insert(0, folder)
model, texts = importlib.import_module(module).load_model(path), json.load(open(texts))
for _ in sys.stdin:
    start = time.perf_counter()
    labels, _ = model.predict(texts)
    print(json.dumps([time.perf_counter() - start, [best[0] for best in labels]]), flush=True)
"""
LOAD = """
import sys, pg_curate.cli
assert pg_curate.cli.main() == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""

# The peers are slow, so they get every seventh row. Ours would gain from so few distinct words.
PEER_STEP = 7
SESSIONS = 8


def install(requirement: str) -> Path:
    folder = ROOT / "build" / "peers" / requirement.partition("~")[0]
    if not folder.exists():
        uv = Path(sys.executable).with_name("uv")
        options = ["-q", "-p", sys.executable, "--no-deps", "--target", folder]
        subprocess.run([uv, "pip", "install", *options, requirement], check=True)
    return folder


def train(path: Path, rows: list[Row], labels: list[str], buckets: int) -> Path:
    """Train with bigrams and 100 dimensions, as DCLM's quality classifier was."""
    with path.with_suffix(".txt").open("w", encoding="utf-8") as file:
        for row, label in zip(rows, labels, strict=True):
            print(f"__label__{label}", *row["text"].split()[:100], file=file)
    # With fewer threads, fastText 0.9.3 leaves part of its input matrix uninitialised.
    options = {"wordNgrams": 2, "bucket": buckets, "epoch": 2, "lr": 1, "thread": 11, "verbose": 0}
    fasttext.train_supervised(file.name, **options).save_model(str(path))
    return path


def load(server: Server, name: str, path: Path) -> float:
    """Return the most megabytes that the command held."""
    command = [sys.executable, "-c", LOAD, "load-classifier", name, path, "--dsn", server.dsn]
    return int(subprocess.check_output(command).split()[-1]) / 1000


def race(server: Server, name: str, path: Path, rows: list[Row], folder: Path) -> list[Result]:
    sample = rows[::PEER_STEP]
    (folder / "texts").write_text(json.dumps([row["text"].replace("\n", " ") for row in sample]))
    answers = {}

    def time_peer(peer: Any) -> float:
        print(file=peer.stdin, flush=True)
        seconds, answers[peer] = json.loads(peer.stdout.readline())
        return float(seconds) * megabytes(rows) / megabytes(sample)

    with ExitStack() as stack, server.connect() as db:
        query = f"SELECT curate.classify('docs', '{name}', 'result')"
        timers = [partial(time_query, db, query, 1)]
        for place, module in [("", "fasttext"), *((install(r), m) for r, m in BUILDS.items())]:
            command = [sys.executable, "-c", RUN_PEER, place, module, path, folder / "texts"]
            peer = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
            timers.append(partial(time_peer, stack.enter_context(peer)))
        ours, itself, *others = in_turns(timers, 3)
        found = dict(db.execute("SELECT id, '__label__' || label FROM result").fetchall())
    require_same(f"the labels of {name}", [found[row["id"]] for row in sample], *answers.values())
    fastest, build = min(zip(others, BUILDS, strict=True))
    return [
        speedup(f"{name}, against fastText", megabytes(rows), ours, itself, 8),
        speedup(f"{name}, against {build.partition('~')[0]}", megabytes(rows), ours, fastest, 3),
    ]


def sharing(server: Server, name: str) -> Result:
    """Compare what several sessions hold of a model, by Linux's count, with what one does."""
    held = []
    with ExitStack() as stack:
        backends = []
        for _ in range(SESSIONS):
            db = stack.enter_context(server.connect())
            db.execute(f"SELECT count(*) FROM docs, curate.predict('{name}', text) WHERE id < 1000")
            backends.append(psutil.Process(db.info.backend_pid))
            maps = [part for backend in backends for part in backend.memory_maps()]
            held.append(sum(part.pss for part in maps if "classifier" in part.path) / 1e6)
    measured = f"{held[-1]:.0f} MB against {held[0]:.0f} MB"
    what = f"{name}, memory of {SESSIONS} sessions against one"
    return Result(what, measured, held[-1] / held[0], at_most=1.5)


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[:: 50 if quick else 1]
    taught = rows[::3]
    topics = [row["topic"].replace(" ", "_") for row in taught]
    halves = ["hq" if topic < "h" else "lq" for topic in topics]
    with tempfile.TemporaryDirectory() as name, start_server(shared.ONE_PROCESS) as server:
        folder = Path(name)
        with server.connect() as db:
            load_table(db, "docs", rows)
        models = {
            "lid_176": DATA / "models" / "lid.176.ftz",
            "two_labels": train(folder / "a.bin", taught, halves, 10**4 if quick else 2_500_000),
        }
        peaks, results = [], []
        for model, path in models.items():
            peaks.append(load(server, model, path))
            results += race(server, model, path, rows, folder)
        size = models["two_labels"].stat().st_size / 1e6
        what = f"memory to load a model of {size:,.0f} MB, against one of 1 MB"
        measured = f"{peaks[1]:.0f} MB against {peaks[0]:.0f} MB"
        results.append(Result(what, measured, peaks[1] / peaks[0], at_most=1.5))
        load(server, "topics", train(folder / "a.bin", taught, topics, 10**4 if quick else 500_000))
        results.append(sharing(server, "topics"))
    print_results("Classifying web text, one core", results)
