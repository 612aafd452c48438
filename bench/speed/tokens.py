"""Counting and exporting GPT-2's tokens from a plain install, beside release 1.1.0."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.common import (
    ROOT,
    load_table,
    megabytes,
    print_results,
    read_rows,
    renumber,
    start_server,
    write_jsonl,
)
from bench.speed import shared

RELEASE = "62083ceead968054a590bc51dbb9967b30320533"
ALONE = """
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1]).compile()
texts = [json.loads(line)["text"] for line in open(sys.argv[2], "rb")]
for first in range(0, len(texts), 300):
    tokenizer.encode_batch(texts[first : first + 300])"""


def plain_install(folder: Path) -> Path:
    """Transformers holds this environment to an older release of tokenizers."""
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    needs = "--requirements", ROOT / "python/pyproject.toml", "--extra", "tokens"
    install = uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder
    subprocess.run([*install, *needs], check=True)
    return folder / "bin/python"


def timed(python: object, source: Path, *arguments: object) -> float:
    """Time a whole process, on one core."""
    environment = os.environ | {"PYTHONPATH": str(source), "RAYON_NUM_THREADS": "1"}
    command = list(map(str, ("taskset", "-c", min(os.sched_getaffinity(0)), python, *arguments)))
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(quick: bool) -> None:
    model = snapshot_download("openai-community/gpt2", allow_patterns=["tokenizer*", "config.json"])
    pages = read_rows("corpora/dclm")[:: 100 if quick else 1]
    # Each release runs for about as long, so that starting up weighs alike on both.
    many, few = renumber(pages * 2), pages[::7]
    with start_server(shared.ONE_PROCESS) as server, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "python"])
        subprocess.run(["tar", "-x", "-C", folder], input=sources, check=True)
        new, old = (
            (plain_install(folder / "venv"), ROOT / "python"),
            (sys.executable, folder / "python"),
        )
        with server.connect() as db:
            load_table(db, "many", many)
            load_table(db, "few", few)
        write_jsonl(folder / "many.jsonl", many)
        alone = timed(*new, "-c", ALONE, f"{model}/tokenizer.json", folder / "many.jsonl")

        results, size = [], megabytes(many)
        for what, command, rest in [
            ("`tokens`", "tokens", ()),
            ("`export` to .bin", "export", (folder / "a.bin",)),
        ]:
            options = *rest, "--tokenizer", model, "--dsn", server.dsn
            ours = timed(*new, "-m", "pg_curate", command, "many", *options)
            theirs = (
                timed(*old, "-m", "pg_curate", command, "few", *options) * size / megabytes(few)
            )
            results += [
                shared.speedup(f"{what} against 1.1.0", size, ours, theirs, 10),
                shared.speedup(
                    f"{what} against `tokenizers` alone, on a file", size, ours, alone, None
                ),
            ]
    sizes = f"{size:.0f} MB of dclm, and 1.1.0 on {megabytes(few):.1f} MB"
    print_results(f"GPT-2's tokens on one core, on {sizes}", results)
