"""`pg-curate train`.

Losses at step s come from the model after s updates. A checkpoint at s is written once all earlier
losses are stored, and a resumed job deletes those from s on, so none is lost or repeated.
"""

import math
from collections.abc import Generator
from contextlib import closing, nullcontext, suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pg_curate.console import counted
from pg_curate.errors import CurateError
from pg_curate.training import models, ranks
from pg_curate.training.batch import Encoded
from pg_curate.training.checkpoints import Checkpoints, State
from pg_curate.training.job import (
    Job,
    announce,
    destination,
    first_rank_bar,
    open_writer,
    require_stored,
)
from pg_curate.training.network import IGNORE
from pg_curate.training.options import TrainOptions
from pg_curate.training.rounds import Rounds
from pg_curate.training.selector import OnlineSelector
from pg_curate.training.stream import Drawn, Stream
from pg_curate.training.watching import Step, Watcher
from pg_curate.training.writer import LossWriter


class Training:
    """One rank's training loop."""

    def __init__(self, job: Job, options: TrainOptions, writer: LossWriter, state: State) -> None:
        self.job, self.options, self.writer, self.state = job, options, writer, state
        self.saves = Checkpoints(options.save)
        self.rounds = Rounds(options)
        self.stream = Stream(job.share, [options.seed, ranks.rank(), 0])
        self.place = state.drawn[ranks.rank()]
        self.selector = None
        if options.prune == "online":
            self.selector = OnlineSelector(**options.pruning(), seed=options.seed)
        self.parameters = [each for each in job.model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, fused=job.device.type == "cuda" or None)
        if state.step:
            self.saves.load_optimizer(state, self.optimizer)
        self.replica = job.model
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
            for end in (end for end in (*self.rounds.steps, options.steps) if end > state.step):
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
        verdicts = self.rounds.stretch(job, self.writer, self.stream, state)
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
        batch = drawn.batch.to(self.job.device)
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
        with job.autocast():
            losses = batch.token_losses(self.replica.train())
        # In rounds only scoring passes are recorded, so that prune compares like with like.
        if not gathers and not self.rounds.steps:
            self.writer.record(self.loss_step, batch, losses)
        keep = None
        if selector and not gathers:
            keep = selector.keep(batch.sums(losses), batch.tokens, batch.ids)
        weights = batch.weights(keep)
        loss = (losses * weights).sum()
        loss.backward()  # type: ignore[no-untyped-call]
        sums = loss.detach(), weights.sum(), (batch.labels != IGNORE).sum(), (weights > 0).sum()
        return torch.cat([torch.stack(sums), loss.new_full([1], self._drawn_tokens)]).double()

    def _step(self) -> Step:
        options, step = self.options, self.state.step
        seeds = np.random.default_rng([options.seed, ranks.rank(), step])
        torch.manual_seed(seeds.integers(2**63))
        if self.selector:
            self.selector.start_step(step)
        with self.replica.no_sync() if ranks.world_size() > 1 else nullcontext():
            sums = [self._backward() for _ in range(options.accumulate - 1)]
        totals = ranks.total(torch.stack([*sums, self._backward()]).sum(0)).tolist()
        # Every token of the step weighs the same, whichever batch and rank it came in.
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.grad *= ranks.world_size() / max(totals[1], 1)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, 1.0).item()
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


def train(options: TrainOptions) -> None:
    with ranks.joined() as device:
        settings = options.settings() | {"ranks": ranks.world_size()}
        saves = Checkpoints(options.save)
        state = ranks.on_first(lambda: saves.resume(settings))
        if state is None and options.rounds:
            Rounds(options).check()
        saved = saves.path(state) if state and state.step else None
        job = Job(options, device, trains=True, saved=saved)
        if not all(ranks.gather(len(job.share.rows))):
            raise CurateError(f"{options.corpus} has too few rows for {ranks.world_size()} ranks")
        with (
            closing(Watcher(job, options)) as watcher,
            open_writer(options, options.save) as writer,
        ):
            if state is None:
                pruning = options.pruning() if options.prune != "off" else {}
                first_step = job.begin(writer, command="train", prune=options.prune, **pruning)
                state = new = State(settings, first_step, [0] * ranks.world_size())
                ranks.on_first(lambda: saves.commit(new))
            elif state.step < options.steps or not state.finished:
                announce(f"resuming from step {state.step}")
                writer.rewind(state.first_step + state.step)
                ranks.gather(None)
            Training(job, options, writer, state).run(watcher)
            ranks.on_first(lambda: _publish(job, options.save))
            if not state.finished:
                _finish(job, options, writer, state)
            done = f"saved the model in {options.save} after {counted(state.step, 'step')}"
            done += f" and {counted(state.tokens, 'token')}" if state.tokens else ""
            require_stored(writer, done)
        announce(f'{done}; the losses of run "{options.run}" are in {destination(writer)}')


def _publish(job: Job, folder: str) -> None:
    job.model.save_pretrained(folder)
    job.tokenizer.save_pretrained(folder)


def _finish(job: Job, options: TrainOptions, writer: LossWriter, state: State) -> None:
    """Score the final model, whose losses are the ones that say what the run has learned."""
    if options.final_score:
        step = state.first_step + state.step
        scored = job.score(writer, step)
        writer.flush()
        announce(f"scored {scored} with the final model, as step {step}: {scored.details}")
    state.finished = True
    ranks.on_first(lambda: Checkpoints(options.save).commit(state))
