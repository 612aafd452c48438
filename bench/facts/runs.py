"""What decides a run, what it measures, and the tables in the server that every run needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import psycopg
import torch
from psycopg.types.range import Range

from bench.common import Connection, load_table, scalar
from bench.facts.corpora import Marked

ROUNDS = 9
SCHEMA = "bench_facts"
# SQL for the spans of a row whose one fact is its answer.
ANSWER = "'{NULL}'::int4range[]"

Arm = Literal["plain", "prune", "focus", "all weigh 4", "all weigh 16", "one copy", "random"]


@dataclass(frozen=True)
class Run:
    """The seed draws the corpus, the weights and the batches."""

    seed: int
    arm: Arm
    rate: float
    # The quantile of prune, or how many facts are chosen at random.
    amount: float | None = None


@dataclass(frozen=True)
class Outcome:
    right: int
    asked: int
    parameters: int
    # In nats a token, on text that was not trained on.
    other_loss: float | None
    # How many facts the last round of focus chose.
    chosen: int | None


def use_one_thread() -> None:
    """Models this small gain nothing from more, and would round differently."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


@contextmanager
def workspace(dsn: str) -> Iterator[Connection]:
    """Work in a schema that is dropped afterwards."""
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}; SET search_path = {SCHEMA}")
        try:
            yield db
        finally:
            db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")


def load(db: Connection, table: str, texts: list[Marked]) -> None:
    rows = (
        {"id": key, "text": text, "spans": [Range(*span) for span in spans]}
        for key, (text, spans) in enumerate(texts)
    )
    load_table(db, table, rows, {"spans": "int4range[]"})


def choose_blindly(db: Connection, run: Run, spans: str) -> None:
    """Make the view `control` by giving focus made-up losses, so that it ranks by no model.

    `spans` is SQL for the spans of a row of `corpus`.
    """
    # Facts at the threshold weigh 16, and those far below it 4. One fact must set the threshold.
    loss = {"random": "place", "all weigh 4": "(place = 1)::int"}.get(run.arm, "1")
    # Focus chooses a tenth more facts than are right.
    right = f"place <= {round(run.amount / 1.1)}" if run.amount else "true"
    db.execute(f"""
        SELECT curate.create_loss_table('corpus', 'noise'), setseed({run.seed / 100});
        INSERT INTO noise (run, step, id, span, loss, tokens, correct)
        SELECT 'noise', 0, id, span, {loss}, 1, {right}
        FROM (SELECT id, span, row_number() OVER (ORDER BY random()) AS place
              FROM (SELECT DISTINCT ON (text) * FROM corpus) texts, unnest({spans}) AS span) facts;
        SELECT curate.focus('corpus', 'noise', 'control')""")


def facts_chosen(db: Connection, output: str) -> int:
    query = "SELECT summary -> 'facts_chosen' FROM curate.selections WHERE output = %s::regclass"
    return int(scalar(db, query, output))
