"""What goes out: token files beside the tokenizer alone, and a report as a document grows."""

import contextlib
import io
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from tokenizers import ByteLevelBPETokenizer, Tokenizer

from bench.common import (
    Server,
    in_turns,
    load_table,
    megabytes,
    print_table,
    read_rows,
    start_server,
)
from pg_curate import cli


def main(quick: bool) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with start_server() as server, tempfile.TemporaryDirectory() as folder:
        token_files(server, Path(folder), quick)
        long_documents(server, Path(folder), quick)


def timed(server: Server, *arguments: object) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*map(str, arguments), "--dsn", server.dsn]):
            raise SystemExit(f"pg-curate {arguments[0]} failed")
    return time.perf_counter() - start


def token_files(server: Server, folder: Path, quick: bool) -> None:
    rows = read_rows("corpora/dclm")[: 100 if quick else 1200]
    texts = [row["text"] for row in rows]
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts[:500], special_tokens=["<|end|>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    with server.connect() as db:
        load_table(db, "docs", rows)

    def alone() -> float:
        start = time.perf_counter()
        Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch_fast(texts)
        return time.perf_counter() - start

    run, model = partial(timed, server), ("--tokenizer", folder)
    contenders = {
        "`tokenizers` alone, on text in memory": alone,
        "`tokens`": partial(run, "tokens", "docs", *model, "--recount"),
        "`export` to .bin": partial(
            run, "export", "docs", folder / "a.bin", *model, "--end-token", "<|end|>"
        ),
        "`export` to .parquet": partial(run, "export", "docs", folder / "a.parquet"),
    }
    seconds = in_turns(list(contenders.values()), 1 if quick else 3)
    size = megabytes(rows)
    print_table(
        f"Tokens and exports, {size:.1f} MB of dclm on one core",
        ["What", "Seconds", "MB/s"],
        [(n, f"{s:.2f}", f"{size / s:.1f}") for n, s in zip(contenders, seconds, strict=True)],
    )


def long_documents(server: Server, folder: Path, quick: bool) -> None:
    """Every other line goes, which gives the decisions as many ranges as they can have."""
    sizes = [10_000, 100_000] if quick else [20_000, 200_000, 2_000_000, 20_000_000]
    with server.connect() as db:
        load_table(db, "target", [{"id": 1, "text": "light water"}])
        for size in sizes:
            load_table(db, f"long{size}", [{"id": 1, "text": "light\nshoes\n" * (size // 12)}])
            db.execute(f"""SELECT curate.uce_filter('long{size}', 'target', 'cut{size}',
                                                    keep => 0.5, rounds => 1)""")
    reports = [partial(timed, server, "report", f"cut{n}", folder / "a.html") for n in sizes]
    print_table(
        "`report` on one document of short lines",
        ["Bytes", "Seconds"],
        [(f"{n:,}", f"{s:.2f}") for n, s in zip(sizes, in_turns(reports, 2), strict=True)],
    )
