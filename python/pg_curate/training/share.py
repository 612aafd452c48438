"""One rank's rows, copied to its disk."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError
from pg_curate.training.rows import Row
from pg_curate.training.sources import Corpus, Dealt
from pg_curate.training.spool import Spool

Indices = NDArray[np.int64]

NO_FACTS_FOUND = (
    "curate.find_facts found no facts in %s, so it trains as it is and gets no losses; "
    "the rule looks for digits and capital letters"
)


class Share:
    """Each of a rank's rows once, in the order read, and the order that repeats their copies."""

    def __init__(self, dealt: Iterable[Dealt]) -> None:
        copies, first = array("q"), array("b")
        self.rows_with_facts = 0

        def rows() -> Iterator[Row]:
            for each in dealt:
                copies.append(each.copies)
                first.append(each.first)
                self.rows_with_facts += each.first and bool(each.row.spans)
                yield each.row

        self.rows = Spool(rows())
        self.epoch = _spread(np.array(copies, dtype=np.int64))
        """An index into `rows` for each copy."""
        self.own = np.array(first, dtype=np.bool_)
        """For each row, whether this is the rank that scores it, if several hold a copy."""

    def longest_first(self, indices: Indices) -> Indices:
        """Return the order of `indices` that needs least padding."""
        return np.argsort(-self.rows.sizes()[indices], kind="stable")


def by_fact(corpus: Corpus, found: bool) -> bool:
    """Tell whether losses are per fact, given whether any rank found one."""
    if corpus.facts and not found and not corpus.find_facts:
        raise CurateError("the corpus has no facts: mark them, find them, or name their column")
    return found or corpus.find_facts


def _spread(copies: Indices) -> Indices:
    """Repeat each index. Its copies lie at equal distances, from a random start."""
    indices = np.repeat(np.arange(len(copies)), copies)
    if len(indices) == len(copies):
        return indices
    number = np.arange(len(indices)) - (copies.cumsum() - copies)[indices]
    starts = np.random.default_rng(0).random(len(copies))
    return indices[np.argsort((number + starts[indices]) / copies[indices])]
