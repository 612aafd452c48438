"""A PyTorch dataset over a relation or exported files."""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn
from torch.utils.data import DataLoader, Dataset

from pg_curate.training import ranks, sources
from pg_curate.training.collator import Collator
from pg_curate.training.corpus import Corpus, Name
from pg_curate.training.records import RecordSource
from pg_curate.training.rows import Row
from pg_curate.training.share import NO_FACTS_FOUND, Share, by_fact

_log = logging.getLogger("pg_curate")


class CorpusDataset(Dataset[Row]):
    """The rows of a corpus that have text, as of the moment that the dataset is made.

    The rows are read once, on one snapshot, into a temporary file. Training then holds no lock,
    connection or transaction, and neither a refresh nor an outage can disturb it. A row that
    curate.sample gave several copies comes that many times, far apart.

    `corpus` is a relation, one or more files, or an export that `datasets` has opened. Facts come
    from curate.find_facts, from `spans_column` or else from markup. If there are any, losses are
    per fact, unless `facts` is False. `answer_after`, `chat` and `allow_changed` are as for
    `pg-curate train`. With `shard`, each rank keeps a different share of the rows, which takes the
    place of a DistributedSampler.
    """

    def __init__(
        self,
        corpus: Name | Sequence[Name] | Any,
        *,
        dsn: str | None = None,
        id_column: str = "id",
        text_column: str = "text",
        spans_column: str | None = None,
        facts: bool | None = None,
        shard: bool = False,
        find_facts: bool = False,
        answer_after: str | None = None,
        chat: bool | str | None = None,
        allow_changed: bool = False,
    ) -> None:
        given: Any = corpus
        many = isinstance(corpus, Sequence) and not isinstance(corpus, str)
        names = [Path(name) for name in given] if many else [given]
        if is_opened(corpus):
            names = ["the dataset"]
        wanted = Corpus(
            names, dsn, id_column, text_column, spans_column, facts, find_facts, answer_after, chat
        )
        if not is_opened(corpus):
            sources.require_fresh(wanted, allow_changed, "allow_changed=True")
        rank, shards = (ranks.rank(), ranks.world_size()) if shard else (0, 1)
        with _opened(wanted, corpus) as source:
            self._share = Share(source.share(rank, shards))
            self.total = source.total() if shards > 1 else len(self)
            """The rows of all shards together."""
            self.rows_with_facts = self._share.rows_with_facts
            """In this shard, with copies counted once."""
            found = self.rows_with_facts > 0
            if not found and shards > 1 and facts is not False:
                found = source.has_facts()
        self.facts = by_fact(wanted, found)
        """Whether losses are per fact, not per row. All ranks agree."""
        if find_facts and not found:
            _log.warning(NO_FACTS_FOUND, wanted)

    def __len__(self) -> int:
        return len(self._share.epoch)

    def __getitem__(self, index: int) -> Row:
        return self._share.rows[self._share.epoch[index]]

    def longest_first(self) -> list[int]:
        """Return the order of rows that needs least padding."""
        return list(map(int, self._share.longest_first(self._share.epoch)))

    def each_once(self) -> list[int]:
        """As `longest_first`, without further copies."""
        order = self._share.longest_first(self._share.epoch)
        firsts = np.unique(self._share.epoch[order], return_index=True)[1]
        return list(map(int, order[np.sort(firsts)]))

    def check_chats(self, collate: Collator) -> None:
        """Fail now on a chat that cannot be labelled, and warn of those that do not fit."""
        rows = (self._share.rows[index] for index in range(len(self._share.rows)))
        if self._share.chats and (warning := collate.survey(rows).warning(collate.max_length)):
            _log.warning("%s", warning)

    def loader(
        self,
        tokenizer: Any,
        max_length: int | None = None,
        *,
        pack: bool = False,
        model: nn.Module | None = None,
        **options: Any,
    ) -> DataLoader[Row]:
        """Return a DataLoader of `Batch`es that fit `model`. `options` are DataLoader's."""
        collate = Collator(tokenizer, max_length, facts=self.facts, pack=pack, model=model)
        self.check_chats(collate)
        return DataLoader(self, collate_fn=collate, **options)


def is_opened(corpus: object) -> bool:
    """Tell whether this is a dataset of the `datasets` library, which need not be installed."""
    library = sys.modules.get("datasets")
    return library is not None and isinstance(corpus, library.Dataset | library.IterableDataset)


def _opened(corpus: Corpus, given: Any) -> Any:
    if not is_opened(given):
        return sources.opened(corpus)
    records = given.with_format(None)
    return nullcontext(RecordSource(lambda: ((str(corpus), each) for each in records), corpus))
