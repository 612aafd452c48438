"""A batch of tokens, and the way from their losses back to the rows or facts that own them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pg_curate.training import network
from pg_curate.training.facts import Span
from pg_curate.training.network import IGNORE
from pg_curate.training.rows import Key
from pg_curate.training.selector import OnlineSelector, precise, span_weights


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
    scale: Tensor | None = None
    """The weight of each token's span, if any has one."""
    answers: list[bool] = field(default_factory=list)
    """For each record, whether it can be right: a fact or an answer can, and a whole row cannot."""
    missed: Tensor | None = None
    """From `token_losses`: which tokens were not the model's first choice."""
    balancing_loss: Tensor | None = None
    """From `token_losses`: what a mixture of experts adds to its mean loss."""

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
            scale=None if self.scale is None else move(self.scale),
        )

    def token_losses(self, model: nn.Module, *, choices: bool = True, **arguments: Any) -> Tensor:
        """Run the model, and return the loss of each token in nats, in the shape of `labels`.

        No pass takes more sequences than the batch has rows, or more tokens than its budget. Passes
        beyond the first, or beyond twice the budget, keep no activations and are repeated in the
        backward pass, so one long row cannot exhaust memory. `choices` is needed for `correct`,
        and `arguments` go to the model.
        """
        choices = choices and any(self.answers)
        passes = list(self._passes())
        if len(passes) > 1 and network.is_sharded(model):
            # Each pass gathers the weights from all ranks, so all must make the same number.
            passes = [(slice(None), slice(None))]

        def forward(model: nn.Module, labels: Tensor, *tensors: Tensor) -> network.Result:
            inputs = dict(zip(self.inputs, tensors, strict=True)) | arguments
            return network.run(model, inputs, labels, choices)

        results: list[network.Result] = []
        held = 0
        for part in passes:
            labels = self.labels[part]
            tensors = [labels, *(tensor[part].contiguous() for tensor in self.inputs.values())]
            held += labels.numel()
            # Ranks differ in their further passes, which therefore must not synchronise.
            runs = network.unwrapped(model) if results else model
            if not results or held <= 2 * (self.budget or 0) or not torch.is_grad_enabled():
                results.append(forward(runs, *tensors))
            else:
                # checkpoint replays the dropout only of the devices that its arguments are on.
                results.append(checkpoint(forward, runs, *tensors, use_reentrant=False))
        self.missed = self._joined([each.missed for each in results]) if choices else None
        shares = [
            each.balancing_loss * (each.losses.numel() / held)
            for each in results
            if each.balancing_loss is not None
        ]
        self.balancing_loss = torch.stack(shares).sum() if shares else None
        return self._joined([each.losses for each in results])

    def _passes(self) -> Iterator[tuple[slice, slice]]:
        first = 0
        while first < len(self.lengths):
            width = self.lengths[first]
            count = max(1, self.budget // width) if self.budget else self.rows
            yield slice(first, first + count), slice(width)
            first += count

    def _joined(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        width = self.labels.shape[1]
        return torch.cat([nn.functional.pad(part, (0, width - part.shape[1])) for part in parts])

    def for_scoring(self) -> "Batch":
        """Return the batch without the labels that no record sums, which then cost nothing."""
        return replace(self, labels=self.labels.masked_fill(~self.summed, IGNORE))

    def sums(self, token_losses: Tensor) -> Tensor:
        """Return each record's summed loss."""
        losses = precise(token_losses.detach().where(self.summed.to(token_losses.device), 0))
        sums = losses.new_zeros(len(self.ids) + 1)
        return sums.index_add_(0, self.owners.flatten().to(sums.device), losses.flatten())[:-1]

    def correct(self) -> Tensor | None:
        """For each record: 1 if all its tokens were the model's first choice, else 0.

        A whole row gets -1. The result is None unless `token_losses` has looked at the choices.
        """
        if self.missed is None:
            return None
        right = (self.sums(self.missed) == 0).to(torch.int8)
        if all(self.answers):
            return right
        return right.where(torch.tensor(self.answers, device=right.device), -1)

    def weights(self, keep: Tensor | None = None) -> Tensor:
        """Return each token's weight in training, given which records to keep (default: all)."""
        kept = ~self.masked if keep is None else ~self.masked & keep.to(self.masked.device)
        by_token = nn.functional.pad(kept, (0, 1))[self.owners]
        if self.facts:
            weights = span_weights(self.owners < len(self.ids), by_token) * (self.labels != IGNORE)
        else:
            weights = by_token.float()
        return weights if self.scale is None else weights * self.scale

    def weighted_sum(self, token_losses: Tensor, weights: Tensor) -> Tensor:
        """Return the loss to train on, times the sum of `weights`."""
        total = (token_losses * weights).sum()
        return total if self.balancing_loss is None else total + self.balancing_loss * weights.sum()

    def loss(self, token_losses: Tensor, selector: OnlineSelector | None = None) -> Tensor:
        """Return the mean loss to train on, without masked facts or what `selector` rejects."""
        keep = selector.keep(self.sums(token_losses), self.tokens, self.ids) if selector else None
        weights = self.weights(keep).to(token_losses.device)
        return self.weighted_sum(token_losses, weights) / weights.sum().clamp(min=1)
