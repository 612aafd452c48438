"""A PyTorch dataset over a relation or exported files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from torch import nn
from torch.utils.data import DataLoader, Dataset

from pg_curate.training import ranks, sources
from pg_curate.training.batch import Collator
from pg_curate.training.rows import Row
from pg_curate.training.share import NO_FACTS_FOUND, Share, by_fact

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_log = logging.getLogger("pg_curate")


class CorpusDataset(Dataset[Row]):
    """The rows of a corpus that have text, as of the moment that the dataset is made.

    The rows are read once, on one snapshot, into a temporary file. Training then holds no lock,
    connection or transaction, and neither a refresh nor an outage can disturb it. A row that
    curate.sample gave several copies comes that many times, far apart.

    `corpus` is a relation, or one or more files. Facts come from curate.find_facts, from
    `spans_column` or else from markup. If there are any, losses are per fact, unless `facts` is
    False. With `shard`, each rank keeps a different share of the rows, which takes the place of a
    DistributedSampler.
    """

    def __init__(
        self,
        corpus: sources.Name | Sequence[sources.Name],
        *,
        dsn: str | None = None,
        id_column: str = "id",
        text_column: str = "text",
        spans_column: str | None = None,
        facts: bool | None = None,
        shard: bool = False,
        find_facts: bool = False,
    ) -> None:
        many = isinstance(corpus, Sequence) and not isinstance(corpus, str)
        names: Any = [Path(name) for name in cast(Any, corpus)] if many else [corpus]
        wanted = sources.Corpus(names, dsn, id_column, text_column, spans_column, facts, find_facts)
        rank, shards = (ranks.rank(), ranks.world_size()) if shard else (0, 1)
        with sources.opened(wanted) as source:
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

    def loader(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        max_length: int | None = None,
        *,
        pack: bool = False,
        model: nn.Module | None = None,
        **options: Any,
    ) -> DataLoader[Row]:
        """Return a DataLoader of `Batch`es that fit `model`. `options` are DataLoader's."""
        collate = Collator(tokenizer, max_length, facts=self.facts, pack=pack, model=model)
        return DataLoader(self, collate_fn=collate, **options)
