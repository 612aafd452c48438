"""The prune rule within a batch, and the token weights that go with pruning facts."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pg_curate.errors import CurateError
from pg_curate.training import defaults, ranks

T = TypeVar("T")


class OnlineSelector:
    """Decides what to train on from one batch's losses, as curate.keep_probability does."""

    def __init__(
        self,
        quantile: float,
        method: str = defaults.METHOD,
        min_probability: float = defaults.MIN_PROBABILITY,
        *,
        rank_by: str = "sum",
        seed: int = 0,
    ) -> None:
        for name, share in ("quantile", quantile), ("min_probability", min_probability):
            if not 0 <= share <= 1:
                raise CurateError(f"{name} must be between 0 and 1, not {share}")
        if method not in ("flatten", "head"):
            raise CurateError(f'method must be "flatten" or "head", not "{method}"')
        if rank_by not in ("sum", "per_token"):
            raise CurateError(f'rank_by must be "sum" or "per_token", not "{rank_by}"')
        self.quantile = quantile
        self.method = method
        self.min_probability = min_probability
        self.rank_by = rank_by
        self.seed = seed
        self.start_step(0)

    def start_step(self, step: int) -> None:
        """Draw from here on as at `step` of any run with this seed, so that a resume repeats it."""
        self._random = np.random.default_rng([self.seed % 2**64, ranks.rank(), step])

    def probabilities(
        self, losses: Tensor | Sequence[float], tokens: Any = None, ids: Any = None
    ) -> Tensor:
        """Return each summed loss's keep probability. `ids` only name a bad loss in the error."""
        if isinstance(losses, Tensor):
            losses = precise(losses)
        losses = torch.as_tensor(losses, dtype=torch.float64)
        if losses.dim() != 1:
            raise CurateError(f"expected one loss a record, not a shape of {tuple(losses.shape)}")
        for bad in (~(losses.isfinite() & (losses >= 0))).nonzero().flatten().tolist():
            who = f"at position {bad}" if ids is None else f"of id {ids[bad]}"
            raise CurateError(
                f"the loss {who} is {losses[bad]}; it must be finite and not negative"
            )
        if self.rank_by == "per_token":
            if tokens is None:
                raise CurateError('rank_by="per_token" needs the token counts')
            losses = losses / torch.as_tensor(tokens, device=losses.device).clamp(min=1)
        if len(losses) == 0:
            return losses
        # In floating point 0.29 * 100 falls short of 29; SQL's numeric does not.
        position = math.floor(Fraction(str(self.quantile)) * (len(losses) - 1))
        threshold = losses.kthvalue(position + 1).values
        within = (losses <= threshold).double()
        if self.method == "head" or threshold == 0:
            return within
        return within * (losses / threshold).clamp(self.min_probability, 1)

    def keep(self, losses: Tensor | Sequence[float], tokens: Any = None, ids: Any = None) -> Tensor:
        """Draw which records to keep. At least one is: the one at the threshold."""
        chances = self.probabilities(losses, tokens, ids)
        return torch.from_numpy(self._random.random(len(chances))).to(chances.device) < chances

    def gather(
        self,
        draw: Callable[[], tuple[Sequence[T], Tensor, Any]],
        size: int,
        cost: Callable[[T], int] = lambda _: 1,
    ) -> list[T]:
        """Fill a batch with kept items. `draw` returns fresh items, their losses and tokens.

        The batch ends with the item that brings their total `cost` to `size`.
        """
        kept: list[T] = []
        room = size
        for _ in range(size):
            items, losses, tokens = draw()
            ids = [getattr(item, "id", item) for item in items]
            for i in self.keep(losses, tokens, ids).nonzero().flatten().tolist():
                kept.append(items[i])
                room -= cost(items[i])
                if room <= 0:
                    return kept
        return kept


def precise(losses: Tensor) -> Tensor:
    """Return losses in float64, on the CPU if their device, an Apple GPU, has no such type."""
    return (losses.cpu() if losses.is_mps else losses).detach().double()


def span_weights(in_fact: Tensor, kept: Tensor) -> Tensor:
    """Weigh tokens so that the kept facts carry the weight of all facts. Other tokens weigh 1.

    Both arguments have a boolean for each token: whether it is in a fact, and whether that fact
    is kept.
    """
    kept = kept & in_fact
    return torch.where(in_fact, kept * (in_fact.sum() / kept.sum().clamp(min=1)), 1.0)
