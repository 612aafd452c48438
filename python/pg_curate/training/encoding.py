"""From a row to its tokens: which are trained on, what they weigh, and whose loss they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError
from pg_curate.tokens.chats import BadChat
from pg_curate.tokens.tokenizer import Tokenizer, Tokens
from pg_curate.training.facts import Span, has_markup, strip_markup
from pg_curate.training.rows import Key, Row

Record = tuple[Span | None, int, int]


class Encoded(NamedTuple):
    """A row's tokens, with its start and end tokens."""

    row: Row
    tokens: NDArray[np.int64]
    records: list[Record]
    """Each fact, or None for the row, with the range of `tokens` that its loss sums."""
    answer: NDArray[np.bool_] | None = None
    """If set, only these tokens are trained on and summed."""
    weights: NDArray[np.float32] | None = None
    cut: bool = False
    """Whether it is a chat that lost its end."""

    @property
    def id(self) -> Key:
        return self.row.id

    @property
    def size(self) -> int:
        """How many of the tokens are predicted."""
        return len(self.tokens) - 1


class Encoder:
    """`tokenizer` is one of Transformers, or pg_curate's own."""

    def __init__(self, tokenizer: Any, max_length: int, facts: bool) -> None:
        self.tokenizer: Tokenizer = own_tokenizer(tokenizer)
        self.max_length, self.facts = max_length, facts
        start = self.tokenizer.end_id if self.tokenizer.bos_id is None else self.tokenizer.bos_id
        if start is None:
            raise CurateError("the tokenizer needs a bos_token or an eos_token to start a text")
        self.start: int = start

    def __call__(self, rows: Sequence[Row]) -> list[Encoded]:
        texts = iter(self._texts([row for row in rows if row.chat is None]))
        chats = iter(self._chats([row for row in rows if row.chat is not None]))
        return [next(texts if row.chat is None else chats) for row in rows]

    def _texts(self, rows: list[Row]) -> list[Encoded]:
        if not rows:
            return []
        plain = [_without_markup(row) if has_markup(row.text) else row for row in rows]
        offsets = self.facts or any(row.weights or row.answer_start is not None for row in rows)
        texts = [row.text for row in plain]
        found = self.tokenizer.encode(texts, offsets, self.start, self.tokenizer.end_id)
        return [self._text(*each) for each in zip(rows, plain, found, strict=True)]

    def _text(self, row: Row, plain: Row, tokens: Tokens) -> Encoded:
        ids, weights = tokens.ids, None
        ranges = tokens.ranges(plain.spans) if self.facts else [tokens.body]
        if row.weights:
            weights = np.ones(len(ids), np.float32)
            are_facts = self.facts and row.weighted_spans == row.spans
            weighted = ranges if are_facts else tokens.ranges(plain.weighted_spans)
            for (first, last), weight in zip(weighted, row.weights, strict=True):
                weights[first:last] = weight
        if plain.answer_start is not None:
            ((first, last),) = tokens.ranges([(plain.answer_start, len(plain.text))])
            return self._answered(Encoded(row, ids, [], None, weights), first, last)
        spans: Sequence[Span | None] = row.spans if self.facts else [None]
        records = [(s, a, b) for s, (a, b) in zip(spans, ranges, strict=True) if a < b]
        return Encoded(row, ids, records, None, weights)

    def _answered(self, whole: Encoded, first: int, last: int) -> Encoded:
        """A long question loses its start, since a cut elsewhere could part it from its answer."""
        row, ids, _, _, weights, _ = whole
        excess = min(len(ids) - self.max_length, first - 1 - self.max_length // 2)
        if excess > 0:
            ids = np.delete(ids, slice(1, 1 + excess))
            weights = None if weights is None else np.delete(weights, slice(1, 1 + excess))
            first, last = first - excess, last - excess
        records: list[Record] = [(None, first, last)] if first < last else []
        return Encoded(row, ids, records, np.arange(len(ids)) >= first, weights)

    def _chats(self, rows: list[Row]) -> list[Encoded]:
        if not rows:
            return []
        try:
            found = self.tokenizer.encode_chats([row.chat for row in rows if row.chat])
        except BadChat as error:
            raise CurateError(f"row {rows[error.index].id}: {error}") from None
        return [self.labelled(r, t.ids, t.answer) for r, t in zip(rows, found, strict=True)]

    def labelled(self, row: Row, ids: NDArray[np.int64], answer: Any) -> Encoded:
        """Keep a chat's first sequence. In a later one, an answer would lack its question."""
        answer = answer[: self.max_length].copy()
        answer[:1] = False
        records: list[Record] = [(None, 0, len(answer))] if answer.any() else []
        return Encoded(row, ids[: len(answer)], records, answer, cut=len(ids) > len(answer))


def own_tokenizer(tokenizer: Any) -> Tokenizer:
    return tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.from_transformers(tokenizer)


def _without_markup(row: Row) -> Row:
    """Return the row as the model sees it, with its places moved to match."""
    start = row.answer_start or 0
    text, moved = strip_markup(row.text, [(start, start), *row.spans, *row.weighted_spans])
    return row._replace(
        text=text,
        answer_start=None if row.answer_start is None else moved[0][0],
        spans=moved[1 : 1 + len(row.spans)],
        weighted_spans=moved[1 + len(row.spans) :],
    )
