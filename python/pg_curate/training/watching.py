"""What a training job says of its progress: lines, curves, and the loss on held-out text."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pg_curate.errors import CurateError
from pg_curate.training import ranks
from pg_curate.training.job import Job, announce
from pg_curate.training.network import IGNORE
from pg_curate.training.options import TrainOptions
from pg_curate.training.share import Share


class Step(NamedTuple):
    """One update, summed over the ranks."""

    loss: float
    weight: float
    tokens: float
    """In its batches."""
    trained: float
    """Those of `tokens` that had any weight."""
    drawn: float
    """`tokens`, and those of the rows that online pruning left out."""
    learning_rate: float
    gradient_norm: float


def _open_curves(options: TrainOptions, step: int) -> Any:
    """Return a TensorBoard writer that hides what an earlier start wrote after `step`, or None."""
    if not options.report_to or ranks.rank() > 0:
        return None
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise CurateError("--report-to needs pip install 'pg_curate[tensorboard]'") from None
    return SummaryWriter(Path(options.save, "tensorboard"), purge_step=step + 1)


class Watcher:
    """Sums up the steps since its last line."""

    def __init__(self, job: Job, options: TrainOptions, held_out: Share | None = None) -> None:
        self._job, self._options, self._held_out = job, options, held_out
        self._curves: Any = None
        self._sums = np.zeros(5)

    def start(self, step: int) -> None:
        self._curves = _open_curves(self._options, step)
        self._since = time.perf_counter()

    def close(self) -> None:
        if self._curves:
            self._curves.close()

    def _plot(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items() if self._curves else ():
            self._curves.add_scalar(name, value, step)

    def stepped(self, step: int, done: Step) -> None:
        """Take note of the update that led to `step`. All ranks must call this together."""
        options = self._options
        self._sums += done.loss, done.weight, done.tokens, done.trained, done.drawn
        if step % options.log_every == 0 or step == options.steps:
            now = time.perf_counter()
            loss, weight, tokens, trained, drawn = self._sums.tolist()
            loss, speed = loss / max(weight, 1), tokens / (now - self._since)
            share = trained / max(drawn, 1)
            line = f"loss {loss:.3f}, {speed:,.0f} tokens a second"
            line += f", training on {share:.0%} of the tokens" if share < 1 else ""
            announce(f"step {step:,} of {options.steps:,}: {line}")
            curves = {"loss": loss, "tokens_a_second": speed, "share_of_tokens": share}
            curves |= {"learning_rate": done.learning_rate, "gradient_norm": done.gradient_norm}
            self._plot(step, {f"train/{name}": value for name, value in curves.items()})
            self._sums[:], self._since = 0, now
        if step % (options.eval_every or options.save_every) == 0 or step == options.steps:
            self._evaluate(step)

    def _evaluate(self, step: int) -> None:
        if self._held_out is None:
            return
        job, sums = self._job, torch.zeros(2, dtype=torch.float64, device=self._job.device)
        for batch in job.batches("evaluating", self._held_out, np.flatnonzero(self._held_out.own)):
            batch = batch.to(job.device)
            sums += torch.stack([job.measure(batch).sum(), (batch.labels != IGNORE).sum()])
        loss, tokens = ranks.total(sums).tolist()
        announce(f"step {step:,}: held-out loss {loss / tokens:.3f}, on {tokens:,.0f} tokens")
        self._plot(step, {"eval/loss": loss / tokens})
