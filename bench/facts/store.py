"""A corpus in PostgreSQL: losses go in, and curate.prune says which rows to train on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql

from bench.common import Connection, scalar
from bench.facts.corpora import BITS_PER_NUMBER, Corpus
from pg_curate.training import LossWriter


class Store:
    def __init__(self, db: Connection, writer: LossWriter, corpus: Corpus) -> None:
        self.db, self.writer, self.corpus = db, writer, corpus
        hashes = db.execute("SELECT uuid_send(curate.text_hash(text)) FROM facts ORDER BY id")
        self.columns = {
            "ids": np.arange(len(corpus.rows)),
            "tokens": corpus.answer.sum(axis=1)[corpus.rows],
            "text_hashes": [text_hash for (text_hash,) in hashes],
            "spans": corpus.spans and [corpus.spans[fact] for fact in corpus.rows],
        }

    def capacity(self, parameters: int) -> int:
        """How many phone numbers so many parameters can hold."""
        query = "SELECT curate.fact_capacity(%s, %s)"
        return int(scalar(self.db, query, parameters, BITS_PER_NUMBER))

    def prune(
        self, step: int, losses: NDArray[np.floating], **options: object
    ) -> NDArray[np.bool_]:
        """Store each row's loss, prune, and say whose answers are still to be trained on."""
        # Only the latest losses count, and reading the older ones would take most of the time.
        self.db.execute("TRUNCATE losses")
        self.writer.write(step, losses=losses, **self.columns)
        self.writer.flush()
        named = sql.SQL(", ").join(
            sql.SQL("{} => {}").format(sql.Identifier(name), str(value))
            for name, value in options.items()
        )
        call = sql.SQL("SELECT curate.prune('facts', 'losses', 'pruned', replace => true, {})")
        self.db.execute(call.format(named))
        unmasked = "pruned_decisions WHERE coalesce(isempty(masked_spans), true)"
        ids = scalar(
            self.db, f"SELECT array_agg(id) FROM {unmasked if self.corpus.spans else 'pruned'}"
        )
        return np.isin(self.columns["ids"], ids)


@contextmanager
def open_store(dsn: str, corpus: Corpus) -> Iterator[Store]:
    """Load the rows into a schema of their own, and drop it afterwards."""
    schema = f"bench_facts_{os.getpid()}"
    with psycopg.connect(dsn, autocommit=True) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        try:
            db.execute(f"SET search_path = {schema}")
            db.execute("CREATE TABLE facts (id bigint PRIMARY KEY, text text)")
            with db.cursor().copy("COPY facts FROM STDIN") as copy:
                for key, fact in enumerate(corpus.rows):
                    copy.write_row((key, corpus.texts[fact]))
            db.execute("ANALYZE facts")
            db.execute("SELECT curate.create_loss_table('facts', 'losses')")
            with LossWriter(f"{schema}.losses", "bench", dsn=dsn) as writer:
                yield Store(db, writer, corpus)
        finally:
            db.execute(f"DROP SCHEMA {schema} CASCADE")
