"""A corpus in PostgreSQL: losses go in, and curate.prune says which rows to train on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql

from bench.common import Connection, scalar
from bench.facts.corpora import BITS_PER_NUMBER
from pg_curate.training import LossWriter
from pg_curate.training.facts import Span


class Store:
    def __init__(self, db: Connection, writer: LossWriter) -> None:
        self.db, self.writer = db, writer
        self.records: dict[str, Any] = {}

    def find_facts(self) -> list[list[Span]]:
        found = self.db.execute("SELECT curate.find_facts(text) FROM facts ORDER BY id")
        return [[(span.lower, span.upper) for span in spans] for (spans,) in found]

    def describe(
        self, ids: Sequence[int], tokens: NDArray[np.integer], spans: list[Span] | None
    ) -> None:
        """Say what each of the losses to come will belong to: a row, or a span of one."""
        query = "SELECT array_agg(uuid_send(curate.text_hash(text)) ORDER BY id) FROM facts"
        hashes = scalar(self.db, query)
        text_hashes = [hashes[key] for key in ids]
        self.records = {"ids": ids, "tokens": tokens, "text_hashes": text_hashes, "spans": spans}

    def capacity(self, parameters: int) -> int:
        """How many phone numbers so many parameters can hold."""
        query = "SELECT curate.fact_capacity(%s, %s)"
        return int(scalar(self.db, query, parameters, BITS_PER_NUMBER))

    def prune(
        self, step: int, losses: NDArray[np.floating], **options: object
    ) -> NDArray[np.bool_]:
        """Store the losses, prune, and say which of their records are still to be trained on."""
        # Only the latest losses count, and reading the older ones would take most of the time.
        self.db.execute("TRUNCATE losses")
        self.writer.write(step, losses=losses, **self.records)
        self.writer.flush()
        named = sql.SQL(", ").join(
            sql.SQL("{} => {}").format(sql.Identifier(name), str(value))
            for name, value in options.items()
        )
        call = sql.SQL("SELECT curate.prune('facts', 'losses', 'pruned', replace => true, {})")
        self.db.execute(call.format(named))
        ids, spans = self.records["ids"], self.records["spans"]
        if spans is None:
            return np.isin(ids, scalar(self.db, "SELECT array_agg(id) FROM pruned"))
        query = "SELECT id, masked_spans FROM pruned_decisions"
        masks = dict(self.db.execute(query).fetchall())
        return np.array(
            [
                not any(start in masked for masked in masks[key] or [])
                for key, (start, _) in zip(ids, spans, strict=True)
            ]
        )


@contextmanager
def open_store(dsn: str, texts: Sequence[str]) -> Iterator[Store]:
    """Load the rows into a schema of their own, and drop it afterwards."""
    schema = f"bench_facts_{os.getpid()}"
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        try:
            db.execute(f"SET search_path = {schema}")
            db.execute("CREATE TABLE facts (id bigint PRIMARY KEY, text text)")
            with db.cursor().copy("COPY facts FROM STDIN") as copy:
                for row in enumerate(texts):
                    copy.write_row(row)
            db.execute("ANALYZE facts")
            db.execute("SELECT curate.create_loss_table('facts', 'losses')")
            with LossWriter(f"{schema}.losses", "bench", dsn=dsn) as writer:
                yield Store(db, writer)
        finally:
            db.execute(f"DROP SCHEMA {schema} CASCADE")
