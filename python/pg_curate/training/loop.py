"""The loop of `pg-curate train`.

Losses at step s come from the model after s updates. A checkpoint at s is written once all earlier
losses are stored, and a resumed job deletes those from s on, so none is lost or repeated.
"""

import math
from collections.abc import Generator
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pg_curate.errors import CurateError
from pg_curate.training import models, ranks
from pg_curate.training.checkpoints import Checkpoints, State
from pg_curate.training.encoding import Encoded
from pg_curate.training.job import Job, announce, first_rank_bar
from pg_curate.training.network import IGNORE
from pg_curate.training.options import TrainOptions
from pg_curate.training.recorder import Recorder
from pg_curate.training.selector import OnlineSelector
from pg_curate.training.stream import Drawn, Stream
from pg_curate.training.watching import Step, Watcher

if TYPE_CHECKING:
    from pg_curate.training.rounds import Rounds


class Training:
    """One rank's training loop."""

    def __init__(
        self,
        job: Job,
        options: TrainOptions,
        writer: Recorder,
        state: State,
        rounds: "Rounds | None" = None,
    ) -> None:
        self.job, self.options, self.writer, self.state = job, options, writer, state
        self.saves = Checkpoints(options.save)
        self.rounds = rounds
        self.stream = Stream(job.share, [options.seed, ranks.rank(), 0])
        self.place = state.drawn[ranks.rank()]
        self.selector = None
        if options.prune == "online":
            self.selector = OnlineSelector(**options.pruning(), seed=options.seed)
        self.parameters = [each for each in job.model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, fused=True)
        if state.step:
            self.saves.load_optimizer(state, self.optimizer)
        self.replica = job.model.train()
        if ranks.world_size() > 1:
            idle = models.has_idle_parameters(job.model)
            self.replica = DistributedDataParallel(job.model, find_unused_parameters=idle)

    @property
    def loss_step(self) -> int:
        return self.state.first_step + self.state.step

    def run(self, watcher: Watcher) -> None:
        options, state = self.options, self.state
        watcher.start(state.step)
        with first_rank_bar("training", options.steps, "steps") as bar:
            bar.update(state.step)
            ends = (*(self.rounds.steps if self.rounds else ()), options.steps)
            for end in (end for end in ends if end > state.step):
                with closing(self._stretch()) as self._batches:
                    while state.step < end:
                        done = self._step()
                        state.step += 1
                        state.tokens += int(done.tokens)
                        bar.update()
                        watcher.stepped(state.step, done)
                        if state.step % options.save_every == 0 or state.step == end:
                            self._save()

    def _stretch(self) -> Generator[Drawn, None, None]:
        """Prune if a round falls here, and yield the batches up to the next round."""
        job, state = self.job, self.state
        verdicts = self.rounds.stretch(job, self.stream, state) if self.rounds else None
        end = state.until[ranks.rank()] if state.until else None
        return job.batcher.batches(self.stream.rows(self.place, end, verdicts))

    def _draw(self) -> Drawn:
        drawn = next(self._batches)
        self.place = drawn.last
        self._drawn_tokens += sum(row.size for row in drawn.rows)
        return drawn

    def _save(self) -> None:
        self.writer.flush()
        self.state.drawn = ranks.gather(self.place)
        self.state.finished = False
        parts = self.job.model, self.job.tokenizer
        ranks.on_first(lambda: self.saves.save(self.state, self.optimizer, *parts))
        announce(f"step {self.state.step:,}: saved a checkpoint")

    def _candidates(self) -> tuple[list[Encoded], Tensor, list[int]]:
        drawn = self._draw()
        batch = drawn.batch.for_scoring().to(self.job.device)
        losses = self.job.measure(batch)
        self.writer.record(self.loss_step, batch, losses)
        return [row for row in drawn.rows if row.records], batch.sums(losses), batch.tokens

    def _backward(self) -> Tensor:
        """Add one batch's gradient, and return the first five fields of its `Step`."""
        job, selector, batcher = self.job, self.selector, self.job.batcher
        self._drawn_tokens = 0
        gathers = selector is not None and not job.facts
        if selector and gathers:
            rows = selector.gather(self._candidates, batcher.size, batcher.cost)
            batch = batcher.assemble(rows or self._draw().rows)
        else:
            drawn = self._draw()
            rows, batch = drawn.rows, drawn.batch
        batch = batch.to(job.device)
        # In rounds only scoring passes are recorded, so that prune compares like with like.
        records = not gathers and not self.rounds
        if not job.model.training:
            self.replica.train()
        with job.autocast():
            losses = batch.token_losses(self.replica, choices=records)
        if records:
            self.writer.record(self.loss_step, batch, losses)
        keep = None
        if selector and not gathers:
            keep = selector.keep(batch.sums(losses), batch.tokens, batch.ids)
        weights = batch.weights(keep)
        loss = batch.weighted_sum(losses, weights)
        loss.backward()  # type: ignore[no-untyped-call]
        sums = loss.detach(), weights.sum(), (batch.labels != IGNORE).sum(), (weights > 0).sum()
        return torch.cat([torch.stack(sums), loss.new_full([1], self._drawn_tokens)]).double()

    def _step(self) -> Step:
        options, step = self.options, self.state.step
        seed = int(np.random.default_rng([options.seed, ranks.rank(), step]).integers(2**63))
        # torch.manual_seed also prepares every absent kind of device, which takes a millisecond.
        torch.default_generator.manual_seed(seed)
        if self.job.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        if self.selector:
            self.selector.start_step(step)
        with self.replica.no_sync() if ranks.world_size() > 1 else nullcontext():
            sums = [self._backward() for _ in range(options.accumulate - 1)]
        totals = ranks.total(torch.stack([*sums, self._backward()]).sum(0)).tolist()
        # Every token of the step weighs the same, whichever batch and rank it came in.
        gradients = [each.grad for each in self.parameters if each.grad is not None]
        torch._foreach_mul_(gradients, ranks.world_size() / max(totals[1], 1))
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True).item()
        if not math.isfinite(norm):
            with suppress(CurateError):  # The losses that it refuses are only the symptom.
                self.writer.flush()
            raise CurateError(f"training diverged at step {step}; lower --learning-rate")
        rate = options.learning_rate * _schedule(step, options.steps, options.warmup)
        for group in self.optimizer.param_groups:
            group["lr"], group["weight_decay"] = rate, options.weight_decay
        self.optimizer.step()
        self.optimizer.zero_grad()
        return Step._make([*totals, rate, norm])


def _schedule(step: int, steps: int, warmup: float) -> float:
    """Rise in a line to 1, then fall along a cosine towards 0."""
    rising = int(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
