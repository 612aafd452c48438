"""decontaminate beside Ai2's decon, and at ten times the data."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.common import (
    ROOT,
    Row,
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
from bench.speed.shared import speedup, time_query, time_ratio

DECON = ROOT / "build" / "decon"

DECONTAMINATE = "SELECT curate.decontaminate('{}', 'target', 'result')"
RUNS_ONLY = "SELECT curate.decontaminate('{}', 'target', 'result', overlap => NULL)"

# Both sides' times include indexing the target.
RUN_DECON = """
import decon, pathlib, time
start = time.perf_counter()
decon.detect(decon.Config("text", "target", "report", worker_threads=1))
pathlib.Path("seconds").write_text(str(time.perf_counter() - start))
"""


def install_decon() -> bool:
    """Give decon an environment of its own. Return False if there is no Python for it."""
    uv = Path(sys.executable).with_name("uv")
    if not (DECON / "bin" / "python").exists():
        command = [uv, "venv", "-q", "--clear", "--no-python-downloads", "-p", ">=3.12", DECON]
        # pyenv hides the versions that are not selected.
        if subprocess.call(command, env=os.environ | {"PYENV_VERSION": "3.12"}):
            return False
    subprocess.run([uv, "pip", "install", "-q", "-p", DECON, "decontaminate~=0.3.0"], check=True)
    return True


def write_for_decon(folder: Path, rows: list[Row], target: list[Row]) -> None:
    same = {"eval_key": "target", "split": "test"}
    items = [
        {"doc_id": n, "eval_instance_index": n, "fingerprint": str(n), "question": row["text"]}
        for n, row in enumerate(target, 1)
    ]
    for name, content in ("text", rows), ("target", [item | same for item in items]):
        (folder / name).mkdir()
        write_jsonl(folder / name / "rows.jsonl", content)


def time_decon(folder: Path) -> float:
    python = DECON / "bin" / "python"
    subprocess.run([python, "-c", RUN_DECON], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return float((folder / "seconds").read_text())


def main(quick: bool) -> None:
    if not (has_decon := install_decon()):
        print("decon is left out: it needs Python 3.12 (uv python install 3.12)", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory() as name,
        start_server(shared.ONE_PROCESS) as server,
        server.connect() as db,
    ):
        folder = Path(name)
        target = shared.load_target(db)
        planted = [row for row in target if len(row["text"].split()) >= 50][::10]
        rows = renumber(shared.web_text(quick)[::2] + planted)
        load_table(db, "docs", rows)
        write_for_decon(folder, rows, target)

        runs_only, ours, *theirs = in_turns(
            [
                partial(time_query, db, RUNS_ONLY.format("docs")),
                partial(time_query, db, DECONTAMINATE.format("docs")),
                *([partial(time_decon, folder)] if has_decon else []),
            ],
            2,
        )
        found = {"pg_curate": scalar(db, "SELECT count(*) FROM result_decisions WHERE NOT kept")}
        results = [time_ratio("with overlap against runs alone", ours, runs_only)]
        if has_decon:
            reports = folder.glob("report/*.jsonl")
            found["decon"] = sum(len(path.read_text().splitlines()) for path in reports)
            results.insert(0, speedup("against decon", megabytes(rows), ours, theirs[0], 10))
        if min(found.values()) < len(planted) / 2:
            raise RuntimeError(f"too few of {len(planted)} leaks were found: {found}")

        load_table(db, "quoting", renumber(planted[:1] * 2500))
        load_table(db, "single", planted[:1])
        calls = [
            f"SELECT curate.decontaminate('quoting', '{t}', 'result')"
            for t in ("quoting", "single")
        ]
        equal, single = shared.time_queries(db, calls, 3)
        results.append(time_ratio("2,500 equal items against one, all quoted", equal, single))

        load_table(db, "part", rows[::2])
        shared.copy_tenfold(db, "part", "tenfold")
        queries = DECONTAMINATE.format("part"), DECONTAMINATE.format("tenfold")
        results += tenfold_results(server, "`decontaminate`", *queries, turns=2)
    print_results("Decontaminating web text, one core", results)
