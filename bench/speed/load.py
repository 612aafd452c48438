"""`pg-curate load` from JSONL beside psql's \\copy of the same rows from CSV."""

import contextlib
import csv
import io
import json
import subprocess
import tempfile
from pathlib import Path

from bench.common import Result, best_time, megabytes, print_results, read_rows, start_server
from pg_curate import cli


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[: 300 if quick else None]
    with start_server() as server, server.connect() as db, tempfile.TemporaryDirectory() as folder:
        jsonl, table = Path(folder, "dclm.jsonl"), Path(folder, "dclm.csv")
        jsonl.write_text("".join(json.dumps(row) + "\n" for row in rows))
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                (row["id"], row["text"], json.dumps({"topic": row["topic"]})) for row in rows
            )

        def load() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                if cli.main(["load", "docs", str(jsonl), "--dsn", server.dsn]):
                    raise SystemExit(1)

        def psql(command: str) -> None:
            subprocess.run(["psql", "-Xq", "-d", server.dsn, "-c", command], check=True)

        def empty() -> None:
            db.execute("TRUNCATE docs, copied")
            db.execute("CHECKPOINT")

        # The first load does the imports, and makes the table that both sides then fill.
        load()
        db.execute("CREATE TABLE copied (LIKE docs INCLUDING ALL)")
        start_up = best_time(lambda: psql("RESET ALL"))
        ours = best_time(load, 5, empty)
        loaded = db.execute("SELECT * FROM docs ORDER BY id").fetchall()
        theirs = best_time(lambda: psql(rf"\copy copied FROM '{table}' CSV"), 5, empty) - start_up
        if loaded != db.execute("SELECT * FROM copied ORDER BY id").fetchall():
            raise SystemExit("the two tables differ")

    measured = f"{ours:.2f} s against {theirs:.2f} s for {megabytes(rows):.1f} MB"
    print_results(
        "Loading",
        [
            Result(
                r"time of `load` from JSONL ÷ `\copy` from CSV",
                measured,
                ours / theirs,
                at_most=1.5,
            )
        ],
    )
