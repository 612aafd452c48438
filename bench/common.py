"""What every benchmark needs: data, a throw-away server, timing and Markdown tables."""

import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("PG_CURATE_DATA", ROOT.parent / "shared" / "data"))
TARGETS = ("arc_challenge", "arc_easy", "hellaswag", "openbookqa", "piqa", "sciq", "winogrande")

Connection = psycopg.Connection[tuple[Any, ...]]
Row = dict[str, Any]


def data_file(name: str) -> Path:
    """Find a data set such as "corpora/dclm", or exit with a message that says how to supply it."""
    path = DATA / f"{name}.jsonl.gz"
    if not path.is_file():
        sys.exit(f"{path} is missing: set PG_CURATE_DATA to the folder in docs/benchmarks.md")
    return path


def read_rows(*names: str) -> list[Row]:
    """Read data sets one after another. Several are renumbered, since their ids overlap."""
    rows: list[Row] = []
    for name in names:
        with gzip.open(data_file(name), "rb") as lines:
            rows.extend(map(json.loads, lines))
    return renumber(rows) if len(names) > 1 else rows


def write_jsonl(path: Path, rows: Iterable[Row]) -> None:
    """Write rows as JSON Lines in UTF-8."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def renumber(rows: Iterable[Row]) -> list[Row]:
    """Give rows the ids 1, 2, 3 and so on."""
    return [{**row, "id": number} for number, row in enumerate(rows, 1)]


def split_targets() -> tuple[list[Row], list[Row]]:
    """Pool the seven benchmarks: their even rows to fit on, and their odd rows to measure on."""
    targets = [read_rows(f"targets/{name}") for name in TARGETS]
    fit, held_out = ([row for rows in targets for row in rows[side::2]] for side in (0, 1))
    return renumber(fit), renumber(held_out)


def megabytes(rows: Iterable[Row]) -> float:
    """Measure the rows' text in millions of UTF-8 bytes."""
    return sum(len(row["text"].encode()) for row in rows) / 1e6


@dataclass(frozen=True)
class Server:
    """A running server from scripts/server, reached through the socket in its folder."""

    folder: Path

    @property
    def dsn(self) -> str:
        return f"host={self.folder} port=5432 user=postgres dbname=postgres"

    def connect(self) -> Connection:
        # A prepared statement would keep its plan when a benchmark changes planner settings.
        return psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None)


@contextmanager
def start_server(*settings: str, stage: Path | None = None) -> Iterator[Server]:
    """Run a server that has the extension created. Settings are lines of postgresql.conf."""
    script = ROOT / "scripts" / "server"
    started = subprocess.run(
        [script, "start", "shared_buffers = '1GB'", "max_wal_size = '8GB'", *settings],
        env=os.environ | ({"PG_CURATE_STAGE": str(stage)} if stage else {}),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    server = Server(Path(started.stdout.strip()))
    try:
        with server.connect() as db:
            db.execute("CREATE EXTENSION pg_curate")
        yield server
    finally:
        subprocess.run([script, "stop", server.folder], check=True)


def load_table(
    db: Connection, table: str, rows: Iterable[Row], columns: Mapping[str, str] | None = None
) -> None:
    """Make TABLE(id, text) with lz4 text. `columns` maps further fields to their SQL types."""
    types = {"id": "bigint PRIMARY KEY", "text": "text COMPRESSION lz4", **(columns or {})}
    name = sql.Identifier(table)
    definitions = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(field), sql.SQL(kind))
        for field, kind in types.items()
    )
    db.execute(sql.SQL("CREATE TABLE {} ({})").format(name, definitions))
    with db.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
        for row in rows:
            copy.write_row([row.get(field) for field in types])
    db.execute(sql.SQL("VACUUM ANALYZE {}").format(name))


def scalar(db: Connection, query: str, *parameters: object) -> Any:
    """Run a query and return the first column of its first row."""
    return db.execute(query, parameters or None).fetchall()[0][0]


def best_time(
    work: Callable[[], object], repeats: int = 3, reset: Callable[[], object] | None = None
) -> float:
    """Time the fastest of several runs in wall-clock seconds. `reset` runs untimed before each."""
    times = []
    for _ in range(repeats):
        if reset:
            reset()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(timers: Sequence[Callable[[], float]], turns: int) -> list[float]:
    """Return each timer's best. Taking turns spreads a shared machine's slow spells over all."""
    times = [[timer() for timer in timers] for _ in range(turns)]
    return list(map(min, zip(*times, strict=True)))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table under a heading, padded so that it reads well in a terminal too."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


@dataclass(frozen=True)
class Result:
    """A measured figure, what it was derived from, and the goal that it is held to, if any."""

    what: str
    measured: str
    figure: float
    at_least: float | None = None
    at_most: float | None = None
    style: str = "{:.2f}×"

    def cells(self) -> list[str]:
        goal = verdict = ""
        if self.at_least is not None:
            goal = f"≥ {self.style.format(self.at_least)}"
            verdict = "met" if self.figure >= self.at_least else "missed"
        elif self.at_most is not None:
            goal = f"≤ {self.style.format(self.at_most)}"
            verdict = "met" if self.figure <= self.at_most else "missed"
        return [self.what, self.measured, self.style.format(self.figure), goal, verdict]


def print_results(title: str, results: Iterable[Result]) -> None:
    """Print each figure beside its goal, with "met" or "missed"."""
    header = ["What", "Measured", "Figure", "Goal", "Result"]
    print_table(title, header, (result.cells() for result in results))
