"""`pg-curate train`.

Losses at step s come from the model after s updates. A checkpoint at s is written once all earlier
losses are stored, and a resumed job deletes those from s on, so none is lost or repeated.
"""

import math
from argparse import Namespace
from contextlib import nullcontext, suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pg_curate.errors import CurateError
from pg_curate.training import models, ranks
from pg_curate.training.checkpoints import Checkpoints, State
from pg_curate.training.commands import ONLINE_OPTIONS, PRUNE_OPTIONS, given
from pg_curate.training.dataset import CorpusDataset, Row
from pg_curate.training.job import (
    Job,
    announce,
    destination,
    first_rank_bar,
    open_writer,
    require_stored,
)
from pg_curate.training.rounds import Rounds
from pg_curate.training.selector import OnlineSelector
from pg_curate.training.writer import LossWriter

# A job resumes only if these options are unchanged.
_SETTINGS = (
    *("corpus", "losses", "run", "model", "id_column", "text_column", "spans_column", "facts"),
    *("seed", "prune", "rounds", "output", "narrow", *PRUNE_OPTIONS),
)


class Epochs:
    """An endless stream of rows, each once an epoch. `drawn` is all its state."""

    def __init__(self, data: CorpusDataset, seed: list[int], drawn: int) -> None:
        if data.total < ranks.world_size():
            raise CurateError(f"{data.total} rows are too few for {ranks.world_size()} ranks")
        self._data, self._seed, self.drawn = data, seed, drawn
        self._epoch = -1

    def take(self, count: int) -> list[Row]:
        return [self._next() for _ in range(count)]

    def _next(self) -> Row:
        epoch, place = divmod(self.drawn, len(self._data))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([*self._seed, epoch]).permutation(len(self._data))
        self.drawn += 1
        return self._data[int(self._order[place])]


class Training:
    """One rank's training loop."""

    def __init__(self, job: Job, writer: LossWriter, state: State, saves: Checkpoints) -> None:
        self.job, self.writer, self.state, self.saves = job, writer, state, saves
        self.args = args = job.args
        self.rounds = Rounds(args)
        self.selector = None
        if args.prune == "online":
            self.selector = OnlineSelector(**given(args, ONLINE_OPTIONS), seed=args.seed)
        self.parameters = [each for each in job.model.parameters() if each.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters)
        if state.step:
            saves.load_optimizer(state, self.optimizer)
        self.replica = job.model
        if ranks.world_size() > 1:
            idle = models.has_idle_parameters(job.model)
            self.replica = DistributedDataParallel(job.model, find_unused_parameters=idle)

    @property
    def loss_step(self) -> int:
        return self.state.first_step + self.state.step

    def run(self) -> None:
        args, state = self.args, self.state
        saved_at = (args.steps, *self.rounds.steps)
        if state.step not in self.rounds.steps:
            self._start_stretch(state.drawn[ranks.rank()])
        with first_rank_bar("training", args.steps, "steps") as bar:
            bar.update(state.step)
            while state.step < args.steps:
                if state.step in self.rounds.steps:
                    self._prune()
                    self._start_stretch(0)
                loss = f"loss {self._step():.3f} a token"
                bar.set_postfix_str(loss, refresh=False)
                bar.update()
                state.step += 1
                if state.step % args.save_every == 0 or state.step in saved_at:
                    self._save()
                    announce(f"step {state.step:,}: {loss}; saved a checkpoint")

    def _start_stretch(self, drawn: int) -> None:
        number = self.rounds.number(self.state.step)
        data = self.job.read(self.rounds.output(number)) if number else self.job.corpus
        self.epochs = Epochs(data, [self.args.seed, ranks.rank(), number], drawn)

    def _prune(self) -> None:
        self.job.score(self.writer, self.loss_step)
        require_stored(self.writer, f"the same command will resume from step {self.state.step}")
        number = self.rounds.number(self.state.step)
        ranks.on_first(lambda: self.rounds.prune(number, self.loss_step))

    def _save(self) -> None:
        self.writer.flush()
        self.state.drawn = ranks.gather(self.epochs.drawn)
        parts = self.job.model, self.job.collate.tokenizer
        ranks.on_first(lambda: self.saves.save(self.state, self.optimizer, *parts))

    def _candidates(self) -> tuple[list[Row], Tensor, list[int]]:
        rows = {row.id: row for row in self.epochs.take(self.args.batch_size)}
        batch = self.job.collate(list(rows.values())).to(self.job.device)
        losses = self.job.measure(batch)
        self.writer.record(self.loss_step, batch, losses)
        return [rows[key] for key in batch.ids], batch.sums(losses), batch.tokens

    def _backward(self) -> Tensor:
        """Add one batch's gradient. Return its weighted loss and its weight, both as sums."""
        job, selector, size = self.job, self.selector, self.args.batch_size
        gathers = selector is not None and not job.corpus.facts
        rows = selector.gather(self._candidates, size) if selector and gathers else None
        batch = job.collate(rows or self.epochs.take(size)).to(job.device)
        with models.autocast(job.device):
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
        return torch.stack([loss.detach(), weights.sum()])

    def _step(self) -> float:
        args, step = self.args, self.state.step
        torch.manual_seed(np.random.default_rng([args.seed, ranks.rank(), step]).integers(2**63))
        if self.selector:
            self.selector.start_step(step)
        with self.replica.no_sync() if ranks.world_size() > 1 else nullcontext():
            sums = [self._backward() for _ in range(args.accumulate - 1)]
        loss, weight = ranks.total(torch.stack([*sums, self._backward()]).sum(0)).tolist()
        weight = max(weight, 1)
        # Every token of the step weighs the same, whichever batch and rank it came in.
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.grad *= ranks.world_size() / weight
        if not torch.nn.utils.clip_grad_norm_(self.parameters, 1.0).isfinite():
            with suppress(CurateError):  # The losses that it refuses are only the symptom.
                self.writer.flush()
            raise CurateError(f"training diverged at step {step}; lower --learning-rate")
        for group in self.optimizer.param_groups:
            group["lr"] = args.learning_rate * _schedule(step, args.steps, args.warmup)
            group["weight_decay"] = args.weight_decay
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss / weight)


def _schedule(step: int, steps: int, warmup: float) -> float:
    """Rise in a line to 1, then fall along a cosine towards 0."""
    rising = int(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def train(args: Namespace) -> None:
    with ranks.joined() as device:
        settings = {name: getattr(args, name) for name in _SETTINGS} | {"ranks": ranks.world_size()}
        if args.rounds:
            settings["steps"] = args.steps
        saves = Checkpoints(args.save)
        state = ranks.on_first(lambda: saves.resume(settings))
        if state is None and args.rounds:
            Rounds(args).check()
        saved = saves.path(state) if state and state.step else None
        job = Job(args, device, torch.float32, saved)
        with open_writer(args, args.save) as writer:
            if state is None:
                first_step = max(ranks.gather(writer.next_step()))
                state = new = State(settings, first_step, [0] * ranks.world_size())
                ranks.on_first(lambda: saves.commit(new))
            elif state.step < args.steps:
                announce(f"resuming from step {state.step}")
                writer.rewind(state.first_step + state.step)
                ranks.gather(None)
            Training(job, writer, state, saves).run()
            ranks.on_first(lambda: _publish(job))
            done = f"saved the model in {args.save} after {state.step:,} steps"
            require_stored(writer, done)
        announce(f'{done}; the losses of run "{args.run}" are in {destination(writer)}')


def _publish(job: Job) -> None:
    job.model.save_pretrained(job.args.save)
    job.collate.tokenizer.save_pretrained(job.args.save)
