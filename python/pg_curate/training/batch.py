"""From rows to tensors, and from token losses back to the rows or facts that they belong to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pg_curate.errors import CurateError
from pg_curate.training import network
from pg_curate.training.facts import Span, is_masked, strip_markup
from pg_curate.training.network import DEFAULT_MAX_LENGTH, IGNORE
from pg_curate.training.rows import Key, Row
from pg_curate.training.selector import OnlineSelector, precise, span_weights

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A column for each token, with its input, label, owner, part in the sum, and position.
Piece = NDArray[np.int64]


class Encoded(NamedTuple):
    """A row's tokens, with its start and end tokens."""

    row: Row
    tokens: NDArray[np.int64]
    records: list[tuple[Span | None, int, int]]
    """Each fact, or None for the row, with the range of `tokens` that its loss sums."""

    @property
    def id(self) -> Key:
        return self.row.id

    @property
    def size(self) -> int:
        """How many of the tokens are predicted."""
        return len(self.tokens) - 1


@dataclass
class Batch:
    """Sequences of tokens, and the records (rows, or facts) that own them.

    A long row fills several sequences, and a packed sequence holds several rows. Either way, each
    token has one label and one owner.
    """

    inputs: dict[str, Tensor]
    """The model's arguments."""
    labels: Tensor
    """As Transformers takes them: not shifted, and -100 where there is nothing to predict."""
    owners: Tensor
    """The record that each token belongs to, or len(ids) for none."""
    summed: Tensor
    """Whether each token counts in its record's sum, as all but a row's end token do."""
    masked: Tensor
    """For each record, whether prune masked it."""
    ids: list[Key]
    spans: list[Span | None]
    tokens: list[int]
    text_hashes: list[bytes]
    facts: bool
    lengths: list[int]
    """Of the sequences without their padding, longest first."""
    rows: int
    budget: int | None = None
    """How many tokens a pass takes, if that is not counted in sequences."""

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=non_blocking)

        return replace(
            self,
            inputs={name: move(tensor) for name, tensor in self.inputs.items()},
            labels=move(self.labels),
            owners=move(self.owners),
            summed=move(self.summed),
            masked=move(self.masked),
        )

    def token_losses(self, model: nn.Module) -> Tensor:
        """Run the model, and return the loss of each token in nats, in the shape of `labels`.

        No pass takes more sequences than the batch has rows, or more tokens than its budget. Passes
        beyond the first, or beyond twice the budget, keep no activations and are repeated in the
        backward pass, so one long row cannot exhaust memory.
        """
        parts: list[Tensor] = []
        held = 0
        for part in self._passes():
            labels = self.labels[part]
            tensors = [labels, *(tensor[part].contiguous() for tensor in self.inputs.values())]
            held += labels.numel()
            # Ranks differ in their further passes, which therefore must not synchronise.
            runs = network.unwrapped(model) if parts else model
            if not parts or held <= 2 * (self.budget or 0) or not torch.is_grad_enabled():
                parts.append(self._forward(runs, *tensors))
            else:
                # checkpoint replays the dropout only of the devices that its arguments are on.
                parts.append(checkpoint(self._forward, runs, *tensors, use_reentrant=False))
        return torch.cat(parts)

    def _passes(self) -> Iterator[tuple[slice, slice]]:
        first = 0
        while first < len(self.lengths):
            width = self.lengths[first]
            count = max(1, self.budget // width) if self.budget else self.rows
            yield slice(first, first + count), slice(width)
            first += count

    def _forward(self, model: nn.Module, labels: Tensor, *inputs: Tensor) -> Tensor:
        losses = network.token_losses(model, dict(zip(self.inputs, inputs, strict=True)), labels)
        return nn.functional.pad(losses, (0, self.labels.shape[1] - labels.shape[1]))

    def sums(self, token_losses: Tensor) -> Tensor:
        """Return each record's summed loss."""
        losses = precise(token_losses.detach().where(self.summed.to(token_losses.device), 0))
        sums = losses.new_zeros(len(self.ids) + 1)
        return sums.index_add_(0, self.owners.flatten().to(sums.device), losses.flatten())[:-1]

    def weights(self, keep: Tensor | None = None) -> Tensor:
        """Return each token's weight in training, given which records to keep (default: all)."""
        kept = ~self.masked if keep is None else ~self.masked & keep.to(self.masked.device)
        by_token = nn.functional.pad(kept, (0, 1))[self.owners]
        if self.facts:
            return span_weights(self.owners < len(self.ids), by_token) * (self.labels != IGNORE)
        return by_token.float()

    def loss(self, token_losses: Tensor, selector: OnlineSelector | None = None) -> Tensor:
        """Return the mean loss to train on, without masked facts or what `selector` rejects."""
        keep = selector.keep(self.sums(token_losses), self.tokens, self.ids) if selector else None
        weights = self.weights(keep).to(token_losses.device)
        return (token_losses * weights).sum() / weights.sum().clamp(min=1)


class Collator:
    """Turns a list of `Row`s into a `Batch` of sequences of at most `max_length` tokens.

    A start token goes before each row, so that its first token has a loss too. An end token
    follows it, which is trained on but is in no record's sum. Neither is added to a text that has
    it already, as one from a chat template does. With `model`, sequences fit its context, and a
    token that it has no embedding for is refused.
    """

    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        max_length: int | None = None,
        *,
        facts: bool = False,
        pack: bool = False,
        model: nn.Module | None = None,
    ) -> None:
        self._vocabulary = None if model is None else network.vocabulary(model)
        if model is not None:
            max_length = network.sequence_length(model, max_length)
        if max_length is None:
            max_length = min(tokenizer.model_max_length, DEFAULT_MAX_LENGTH)
        if max_length < 2:
            raise CurateError(f"a sequence needs a length of at least 2, not {max_length}")
        if facts and not tokenizer.is_fast:
            raise CurateError("losses per fact need a tokenizer that gives character offsets")
        candidates = tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.cls_token_id
        start = next((token for token in candidates if token is not None), None)
        if start is None:
            raise CurateError("the tokenizer needs a bos_token or an eos_token to start a text")
        self._start: int = start
        self._end = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.facts = facts
        self.pack = pack

    def __call__(self, rows: Sequence[Row]) -> Batch:
        return self.assemble(self.encode(rows))

    def encode(self, rows: Sequence[Row]) -> list[Encoded]:
        """Tokenize rows, and find the tokens of their facts."""
        texts, moved = zip(*(strip_markup(row.text, row.spans) for row in rows), strict=True)
        found = self.tokenizer(
            list(texts),
            add_special_tokens=False,
            return_attention_mask=False,
            return_offsets_mapping=self.facts,
            verbose=False,
        )
        encoded = []
        for i, row in enumerate(rows):
            ids = found["input_ids"][i]
            started = int(ids[:1] == [self._start])
            ids = ids[started:]
            end = [] if ids[-1:] == self._end else self._end
            tokens = np.array([self._start, *ids, *end], dtype=np.int64)
            if self._vocabulary is not None and tokens.max() >= self._vocabulary:
                raise CurateError(
                    f"row {row.id} has token {tokens.max()}, but the model has only "
                    f"{self._vocabulary}; is the tokenizer the model's?"
                )
            spans: Sequence[Span | None] = row.spans if self.facts else [None]
            ranges = [(0, len(ids))]
            if self.facts:
                ranges = _token_ranges(found["offset_mapping"][i][started:], moved[i])
            records = [
                (span, 1 + first, 1 + last)
                for span, (first, last) in zip(spans, ranges, strict=True)
                if first < last
            ]
            encoded.append(Encoded(row, tokens, records))
        return encoded

    def assemble(self, encoded: Sequence[Encoded], budget: int | None = None) -> Batch:
        """Lay rows out in sequences. With `budget`, the batch runs in passes of so many tokens."""
        records: list[tuple[Row, Span | None, int]] = []
        pieces: list[Piece] = []
        for row, tokens, its_records in encoded:
            owners, summed = np.full(len(tokens), -1), np.zeros(len(tokens), dtype=np.int64)
            for span, first, last in its_records:
                summed[first:last] = 1
                owners[first : last if span else None] = len(records)
                records.append((row, span, last - first))
            pieces += _cut(np.array([tokens, tokens, owners, summed, summed]), self.max_length)
        if self.pack:
            pieces = _pack(pieces, self.max_length)
        pieces.sort(key=lambda piece: -piece.shape[1])
        lengths = [piece.shape[1] for piece in pieces]
        grid = np.zeros((5, len(pieces), lengths[0]), dtype=np.int64)
        grid[0], grid[1], grid[2], grid[4] = self._start, IGNORE, -1, np.arange(lengths[0])
        for i, piece in enumerate(pieces):
            grid[:, i, : lengths[i]] = piece
        input_ids, labels, owners, summed, positions = torch.from_numpy(grid)
        inputs = {"input_ids": input_ids}
        if self.pack:
            # Transformers keeps packed rows apart by their positions, if there is no mask.
            inputs["position_ids"] = positions
        else:
            inputs["attention_mask"] = (positions < torch.tensor(lengths)[:, None]).long()
        masked = [
            span is not None and is_masked(span, row.masked_spans) for row, span, _ in records
        ]
        return Batch(
            inputs=inputs,
            labels=labels,
            owners=owners.masked_fill(owners < 0, len(records)),
            summed=summed.bool(),
            masked=torch.tensor(masked, dtype=torch.bool),
            ids=[row.id for row, _, _ in records],
            spans=[span for _, span, _ in records],
            tokens=[count for _, _, count in records],
            text_hashes=[row.text_hash for row, _, _ in records],
            facts=self.facts,
            lengths=lengths,
            rows=len(encoded),
            budget=budget,
        )


def _token_ranges(offsets: Any, spans: Sequence[Span]) -> list[tuple[int, int]]:
    """Return the tokens that overlap each span. One that overlaps two goes to the first."""
    starts, ends = np.array(offsets, dtype=np.int64).reshape(-1, 2).T
    ranges, taken = [], 0
    for start, end in spans:
        first = max(taken, int(ends.searchsorted(start, "right")))
        taken = max(first, int(starts.searchsorted(end)))
        ranges.append((first, taken))
    return ranges


def _cut(row: Piece, max_length: int) -> list[Piece]:
    """Cut a row to fit. A later piece's context is the start token and the token before it."""
    pieces: list[Piece] = []
    first = 1
    while first < row.shape[1] or not pieces:
        context = [0, first - 1] if first > 1 and max_length > 2 else [0]
        last = first + max_length - len(context)
        piece = np.concatenate([row[:, context], row[:, first:last]], axis=1)
        piece[1:4, : len(context)] = [[IGNORE], [-1], [0]]
        piece[4] = np.arange(piece.shape[1])
        pieces.append(piece)
        first = last
    return pieces


def _pack(pieces: list[Piece], max_length: int) -> list[Piece]:
    """Put each piece, longest first, in the first sequence that has room for all of it."""
    packed: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: -piece.shape[1]):
        for i, sequence in enumerate(packed):
            if sequence.shape[1] + piece.shape[1] <= max_length:
                packed[i] = np.concatenate([sequence, piece], axis=1)
                break
        else:
            packed.append(piece)
    return packed
