"""The order in which a rank trains on its rows, cut into batches that are made ahead of time."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pg_curate.training.batch import Batch
from pg_curate.training.collator import Collator
from pg_curate.training.encoding import Encoded
from pg_curate.training.rows import Row
from pg_curate.training.share import Indices, Share

if TYPE_CHECKING:
    from pg_curate.training.verdicts import Verdicts

T = TypeVar("T")

# Rows in one call to the tokenizer, which spreads them over the cores.
_ENCODE_ROWS = 64
_BATCHES_AHEAD = 4


@dataclass(frozen=True)
class Batcher:
    """Cuts rows into batches of `rows` rows, or else of at least `tokens` tokens."""

    collate: Collator
    rows: int
    tokens: int | None = None

    @property
    def size(self) -> int:
        return self.tokens or self.rows

    def cost(self, row: Encoded) -> int:
        return max(row.size, 1) if self.tokens else 1

    def assemble(self, rows: list[Encoded]) -> Batch:
        return self.collate.assemble(rows, self.tokens)

    def groups(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, list[Encoded]]]:
        """Group numbered rows, and give each group its last number. The last may be short."""
        rest, group, room, number = iter(rows), [], self.size, 0
        while chunk := list(islice(rest, _ENCODE_ROWS if self.tokens else self.rows)):
            numbers, plain = zip(*chunk, strict=True)
            for number, row in zip(numbers, self.collate.encode(plain), strict=True):
                group.append(row)
                room -= self.cost(row)
                if room <= 0:
                    yield number, group
                    group, room = [], self.size
        if group:
            yield number, group

    def batches(self, rows: Iterable[tuple[int, Row]]) -> Generator["Drawn", None, None]:
        """As `groups`, with each group's batch, all made while the model runs on earlier ones."""
        return _ahead(Drawn(last, group, self.assemble(group)) for last, group in self.groups(rows))

    def ends(self, rows: Iterable[tuple[int, Row]]) -> Iterator[int]:
        """Yield the last number of each full group, tokenizing only if that is needed."""
        if not self.tokens:
            return (number for number, _ in islice(rows, self.rows - 1, None, self.rows))
        groups = self.groups(rows)
        return (last for last, group in groups if sum(map(self.cost, group)) >= self.size)


@dataclass(frozen=True)
class Drawn:
    last: int
    """The number of the last row."""
    rows: list[Encoded]
    batch: Batch


class Stream:
    """An endless order of a share's rows, with each copy once an epoch.

    A place in it is all the state of the data, and rounds of pruning do not restart it.
    """

    def __init__(self, share: Share, seed: list[int]) -> None:
        self.share, self._seed = share, seed

    def _order(self, epoch: int) -> Indices:
        return np.random.default_rng([*self._seed, epoch]).permutation(self.share.epoch)

    def between(self, start: int, end: int | None) -> Indices:
        """Return the indices of the rows at these places, each once. No end means all rows."""
        length = len(self.share.epoch)
        if end is None:
            return np.arange(len(self.share.rows))
        epochs = range(start // length, end // length + 1)
        order = np.concatenate([self._order(epoch) for epoch in epochs])
        return np.unique(order[start % length :][: end - start])

    def rows(
        self, start: int, end: int | None = None, verdicts: "Verdicts | None" = None
    ) -> Iterator[tuple[int, Row]]:
        """Yield the rows that `verdicts` keep, masked and weighed, each with the place after it."""
        length = len(self.share.epoch)
        read = verdicts.row if verdicts else self.share.rows.__getitem__
        for epoch in count(start // length):
            order, first = self._order(epoch), epoch * length
            if end is not None and first >= end:
                return
            places = np.flatnonzero(verdicts.keeps(order)) if verdicts else np.arange(length)
            for place in places[places.searchsorted(start - first) :]:
                if end is not None and first + place >= end:
                    return
                yield first + int(place) + 1, read(order[place])


def _ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Iterate on another thread, a few items ahead. An error comes in its item's turn."""
    thread = ThreadPoolExecutor(1, "pg_curate batches")
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(_BATCHES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
