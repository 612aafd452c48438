"""decontaminate beside Ai2's decon, and at ten times the data."""

import importlib.util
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

DECONTAMINATE = "SELECT curate.decontaminate('{}', 'target', 'result')"
RUNS_ONLY = "SELECT curate.decontaminate('{}', 'target', 'result', overlap => NULL)"

# Both sides' times include indexing the target.
RUN_DECON = """
import decon, pathlib, time
start = time.perf_counter()
decon.detect(decon.Config("text", "target", "report", worker_threads=1))
pathlib.Path("seconds").write_text(str(time.perf_counter() - start))
"""


def decon_python() -> Path:
    """Find a Python that has decon, which needs version 3.12 or later."""
    if importlib.util.find_spec("decon"):
        return Path(sys.executable)
    python = ROOT / "build" / "decon" / "bin" / "python"
    if not python.exists():
        sys.exit(
            "decon is missing: run uv venv --python 3.12 build/decon, and then"
            " uv pip install --python build/decon decontaminate"
        )
    return python


def write_for_decon(folder: Path, rows: list[Row], target: list[Row]) -> None:
    same = {"eval_key": "target", "split": "test"}
    items = [
        {"doc_id": n, "eval_instance_index": n, "fingerprint": str(n), "question": row["text"]}
        for n, row in enumerate(target, 1)
    ]
    for name, content in ("text", rows), ("target", [item | same for item in items]):
        (folder / name).mkdir()
        write_jsonl(folder / name / "rows.jsonl", content)


def time_decon(python: Path, folder: Path) -> float:
    subprocess.run([python, "-c", RUN_DECON], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return float((folder / "seconds").read_text())


def main(quick: bool) -> None:
    python = decon_python()
    with (
        tempfile.TemporaryDirectory() as name,
        start_server(shared.ONE_PROCESS) as server,
        server.connect() as db,
    ):
        folder = Path(name)
        target = shared.load_target(db)
        planted = [row for row in target if len(row["text"].split()) >= 50][::10]
        rows = renumber(shared.web_text(quick) + planted)
        load_table(db, "docs", rows)
        write_for_decon(folder, rows, target)

        runs_only, ours, theirs = in_turns(
            [
                partial(time_query, db, RUNS_ONLY.format("docs")),
                partial(time_query, db, DECONTAMINATE.format("docs")),
                partial(time_decon, python, folder),
            ],
            2,
        )
        found = scalar(db, "SELECT count(*) FROM result_decisions WHERE NOT kept")
        reported = sum(len(path.read_text().splitlines()) for path in folder.glob("report/*.jsonl"))
        if min(found, reported) < len(planted) / 2:
            raise RuntimeError(f"of {len(planted)} leaks, we found {found} and decon {reported}")
        results = [
            speedup("against decon", megabytes(rows), ours, theirs, 10),
            time_ratio("with overlap against runs alone", ours, runs_only),
        ]

        shared.copy_tenfold(db, "docs", "tenfold")
        queries = DECONTAMINATE.format("docs"), DECONTAMINATE.format("tenfold")
        results += tenfold_results(server, "`decontaminate`", *queries, turns=2)
    print_results("Decontaminating web text, one core", results)
