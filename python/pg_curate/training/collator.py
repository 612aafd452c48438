"""Lays rows out in sequences of tokens."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pg_curate.errors import CurateError
from pg_curate.training import network
from pg_curate.training.batch import Batch
from pg_curate.training.encoding import Encoded, Encoder, own_tokenizer
from pg_curate.training.facts import is_masked
from pg_curate.training.network import DEFAULT_MAX_LENGTH, IGNORE
from pg_curate.training.rows import Row

_log = logging.getLogger("pg_curate")

_SURVEY_ROWS = 256


class _Piece(NamedTuple):
    """As much of a row as fits a sequence. Places count in all the batch's tokens, end to end."""

    length: int
    row_start: int
    first: int
    """The first token that is predicted."""
    context: int
    """How many tokens stand before it: the row's start token, and perhaps the one before."""


class Collator:
    """Turns a list of `Row`s into a `Batch` of sequences of at most `max_length` tokens.

    A start token goes before each text, so that its first token has a loss too. An end token
    follows it, which is trained on but is in no record's sum. Neither is added to a text that has
    it already, nor to a chat. With `model`, sequences fit its context, and a token that it has no
    embedding for is refused.
    """

    def __init__(
        self,
        tokenizer: Any,
        max_length: int | None = None,
        *,
        facts: bool = False,
        pack: bool = False,
        model: nn.Module | None = None,
    ) -> None:
        self.tokenizer = own_tokenizer(tokenizer)
        self._vocabulary = None if model is None else network.vocabulary(model)
        if model is not None:
            max_length = network.sequence_length(model, max_length)
        if max_length is None:
            max_length = min(self.tokenizer.max_length or DEFAULT_MAX_LENGTH, DEFAULT_MAX_LENGTH)
        if max_length < 2:
            raise CurateError(f"a sequence needs a length of at least 2, not {max_length}")
        self.encoder = Encoder(self.tokenizer, max_length, facts)
        self.max_length = max_length
        self.pack = pack
        self._surveyed = False

    def __call__(self, rows: Sequence[Row]) -> Batch:
        return self.assemble(self.encode(rows))

    def encode(self, rows: Sequence[Row]) -> list[Encoded]:
        """Tokenize rows, and find the tokens of their facts or answers."""
        return self.encoder(rows)

    def survey(self, rows: Iterable[Row]) -> "Survey":
        """Render every chat now, so that a bad one fails before the first step."""
        self._surveyed = True
        chats, total, cut, unanswered = (row for row in rows if row.chat), 0, 0, 0
        while chunk := self.encoder(list(islice(chats, _SURVEY_ROWS))):
            total += len(chunk)
            cut += sum(row.cut for row in chunk)
            unanswered += sum(not row.records for row in chunk)
        return Survey(total, cut, unanswered)

    def assemble(self, encoded: Sequence[Encoded], budget: int | None = None) -> Batch:
        """Lay rows out in sequences. With `budget`, the batch runs in passes of so many tokens."""
        if not self._surveyed and (cut := next((row for row in encoded if row.cut), None)):
            self._surveyed = True
            _log.warning("chats such as row %s are cut to %d tokens", cut.id, self.max_length)
        tokens = np.concatenate([row.tokens for row in encoded])
        self._check_vocabulary(tokens, encoded)
        records = [(row, span) for row in encoded for span, _, _ in row.records]
        owners = np.full(len(tokens), len(records))
        summed, trained = np.zeros(len(tokens), np.bool_), np.ones(len(tokens), np.bool_)
        weighted = any(row.weights is not None for row in encoded)
        scale = np.ones(len(tokens), np.float32)
        pieces: list[_Piece] = []
        start = owner = 0
        for row in encoded:
            end = start + len(row.tokens)
            for span, first, last in row.records:
                summed[start + first : start + last] = True
                owners[start + first : start + last if span else end] = owner
                owner += 1
            if row.answer is not None:
                trained[start:end] = row.answer
            if row.weights is not None:
                scale[start:end] = row.weights
            pieces += _cut(start, end, self.max_length)
            start = end
        summed &= trained
        lengths, source, positions, predicted = self._layout(pieces)
        trained = trained[source] & predicted
        inputs = {"input_ids": torch.from_numpy(tokens[source])}
        if self.pack:
            # Transformers keeps packed rows apart by their positions, if there is no mask.
            inputs["position_ids"] = torch.from_numpy(positions)
        else:
            inputs["attention_mask"] = torch.from_numpy(positions < np.c_[lengths]).long()
        masked = [bool(span and is_masked(span, row.row.masked_spans)) for row, span in records]
        return Batch(
            inputs=inputs,
            labels=torch.from_numpy(np.where(trained, tokens[source], IGNORE)),
            owners=torch.from_numpy(np.where(trained, owners[source], len(records))),
            summed=torch.from_numpy(summed[source] & trained),
            masked=torch.tensor(masked, dtype=torch.bool),
            ids=[row.id for row, _ in records],
            spans=[span for _, span in records],
            tokens=np.bincount(owners[summed], minlength=len(records)).tolist(),
            text_hashes=[row.row.text_hash for row, _ in records],
            facts=self.encoder.facts,
            lengths=lengths,
            rows=len(encoded),
            budget=budget,
            scale=torch.from_numpy(scale[source]) if weighted else None,
            answers=[span is not None or row.answer is not None for row, span in records],
        )

    def _check_vocabulary(self, tokens: NDArray[np.int64], encoded: Sequence[Encoded]) -> None:
        if self._vocabulary is not None and (highest := tokens.max()) >= self._vocabulary:
            key = next(row.id for row in encoded if highest in row.tokens)
            raise CurateError(
                f"row {key} has token {highest}, but the model has only {self._vocabulary}; "
                "is the tokenizer the model's?"
            )

    def _layout(self, pieces: list[_Piece]) -> tuple[list[int], Any, Any, Any]:
        """Return the sequences' lengths, longest first, and three grids with a row for each.

        They give each cell's token, its position, and whether it is predicted. Padding is token 0.
        """
        pieces = sorted(pieces, key=lambda piece: -piece.length)
        sequences = _pack(pieces, self.max_length) if self.pack else [[piece] for piece in pieces]
        lengths = [sum(piece.length for piece in sequence) for sequence in sequences]
        table = np.array([piece for sequence in sequences for piece in sequence]).T
        sizes = table[0]
        _, row_start, first, context = table.repeat(sizes, axis=1)
        position = np.arange(len(first)) - (sizes.cumsum() - sizes).repeat(sizes)
        positions = np.tile(np.arange(lengths[0]), (len(lengths), 1))
        used = positions < np.c_[lengths]
        source, predicted = np.zeros_like(positions), np.zeros_like(used)
        source[used] = np.where(position == 0, row_start, first - context + position)
        positions[used], predicted[used] = position, position >= context
        return lengths, source, positions, predicted


class Survey(NamedTuple):
    chats: int
    cut: int
    unanswered: int

    def warning(self, max_length: int) -> str | None:
        """Say how many chats do not fit. It is an error if that leaves nothing to learn."""
        if not self.cut:
            return None
        if self.unanswered == self.chats:
            raise CurateError(
                f"no chat reaches an assistant's turn in {max_length} tokens; raise --max-length"
            )
        return (
            f"{self.cut:,} of {self.chats:,} chats are cut to their first {max_length} tokens, "
            f"which leaves {self.unanswered:,} with no answer; raise --max-length to keep them"
        )


def _cut(start: int, end: int, max_length: int) -> list[_Piece]:
    """Cut a row to fit. A later piece's context is the start token and the token before it."""
    pieces = [_Piece(min(end - start, max_length), start, start + 1, 1)]
    context = min(2, max_length - 1)
    for first in range(start + max_length, end, max_length - context):
        pieces.append(_Piece(min(context + end - first, max_length), start, first, context))
    return pieces


def _pack(pieces: list[_Piece], max_length: int) -> list[list[_Piece]]:
    """Put each piece in the first sequence that has room for all of it. The fullest come first."""
    sequences: list[list[_Piece]] = []
    room: list[int] = []
    for piece in pieces:
        place = next((i for i, left in enumerate(room) if left >= piece.length), len(room))
        if place == len(room):
            sequences.append([])
            room.append(max_length)
        sequences[place].append(piece)
        room[place] -= piece.length
    return [sequences[i] for i in sorted(range(len(room)), key=room.__getitem__)]
