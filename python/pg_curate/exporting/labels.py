"""Writes token ids with their labels as Parquet, for trainers that take a tokenized data set."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from pg_curate.console import note
from pg_curate.exporting.query import Query
from pg_curate.exporting.sequences import Document, Sequencer
from pg_curate.files.writers import Rows, write_parquet

_IGNORE = -100


class Labels:
    def __init__(self, sequencer: Sequencer, query: Query) -> None:
        self.endings, self._sequencer = [".parquet"], sequencer
        self._key, self._hash = map(query.place, (query.id_column, "text_hash"))
        self._has_weights = "weighted_spans" in query.kinds
        tokens = {"input_ids": "integer[]", "labels": "integer[]", "weights": "real[]"}
        self._kinds = {"id": query.kinds[query.id_column], "text_hash": "text"} | tokens
        self._types = {"id": query.types[query.id_column], "text_hash": "uuid"} | tokens

    def write(self, files: list[Path], rows: Rows, tally: Counter[str]) -> None:
        batches = self._sequencer.documents(rows, tally)
        with files[0].open("wb") as stream:
            write_parquet(stream, self._kinds, (self._row(d) for batch in batches for d in batch))

    def _row(self, document: Document) -> list[Any]:
        ids = document.ids.astype(np.int32)
        weights = np.ones(len(ids), np.float32) if document.weights is None else document.weights
        labels = np.where(weights > 0, ids, np.int32(_IGNORE))
        return [document.row[self._key], document.row[self._hash], ids, labels, weights]

    def finish(self, tally: Counter[str]) -> dict[str, Any]:
        if self._has_weights:
            note('a trainer ignores the column "weights" unless it has CurateMixin')
        own = {"masked_tokens": tally["masked"], "id_column": "id", "columns": self._types}
        return self._sequencer.finish(tally, "int32") | own
