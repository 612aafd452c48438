"""The rows of `pg-curate export --labels`, which are tokens already."""

from typing import Any
from uuid import UUID

import numpy as np
from torch.utils.data import Dataset

from pg_curate.errors import CurateError
from pg_curate.training.encoding import Encoded, Encoder
from pg_curate.training.network import IGNORE
from pg_curate.training.rows import Row


class LabelledDataset(Dataset[Encoded]):
    """Reads a `datasets.Dataset` with `input_ids` and `labels`, and perhaps `weights`."""

    def __init__(self, records: Any, encoder: Encoder) -> None:
        if not hasattr(records, "__len__"):
            raise CurateError("an export of labels must be opened without streaming=True")
        self._records, self._encoder = records.with_format(None), encoder
        self.has_ids = "id" in records.column_names

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Encoded:
        record = self._records[index]
        text_hash: Any = record.get("text_hash") and UUID(str(record["text_hash"])).bytes
        row = Row(record.get("id", index), "", text_hash)
        ids = np.array(record["input_ids"], np.int64)
        labelled = np.array(record["labels"]) != IGNORE
        weights = np.array(record.get("weights") or labelled, np.float32) * labelled
        if not labelled[:2].any():
            # It opens with a prompt, as a chat does.
            encoded = self._encoder.labelled(row, ids, labelled)
            return encoded._replace(weights=weights[: len(encoded.tokens)])
        last = len(ids) - int(ids[-1] == self._encoder.tokenizer.end_id)
        return Encoded(row, ids, [(None, 1, last)] if last > 1 else [], None, weights)
