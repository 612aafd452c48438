"""One rank's rows, copied to its disk."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError
from pg_curate.training.corpus import Corpus
from pg_curate.training.rows import Dealt, Row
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
        self.rows_with_facts = self.chats = self.characters = self.fact_characters = 0

        def rows() -> Iterator[Row]:
            for each in dealt:
                copies.append(each.copies)
                first.append(each.first)
                self.chats += each.row.chat is not None
                if each.first:
                    self.rows_with_facts += bool(each.row.spans)
                    self.characters += len(each.row.text)
                    self.fact_characters += sum(end - start for start, end in each.row.spans)
                yield each.row

        self.rows = Spool(rows())
        self.epoch = _spread(np.array(copies, dtype=np.int64))
        """An index into `rows` for each copy."""
        self.own = np.array(first, dtype=np.bool_)
        """For each row, whether this is the rank that scores it, if several hold a copy."""

    @cached_property
    def distinct(self) -> Indices:
        """Of the rows that this rank scores, the first with each text and its facts."""
        own = np.flatnonzero(self.own)
        rows = (self.rows[index] for index in own)
        digests = (blake2b(row.text_hash + str(row.spans).encode(), digest_size=16) for row in rows)
        keys = np.fromiter((digest.digest() for digest in digests), "S16", len(own))
        return own[np.sort(np.unique(keys, return_index=True)[1])]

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
