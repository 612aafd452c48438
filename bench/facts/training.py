"""One training run: unpruned, pruned in each batch, or pruned in rounds through the database."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from bench.facts import corpora
from bench.facts.model import Transformer
from bench.facts.store import Store, open_store
from pg_curate.training import OnlineSelector, span_weights
from pg_curate.training.rounds import narrowed_capacity

ROUNDS = 9
WARM_UP, COOL_DOWN = 0.02, 0.4
BETAS, WEIGHT_DECAY = (0.9, 0.99), 0.01

Indices = NDArray[np.intp]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Run:
    """All that decides a result. The seed draws the phone book, the weights and the batches."""

    beta: float | None  # None for BEAR
    people: int = corpora.PEOPLE
    seed: int = 0
    width: int = 16
    hidden: int = 64
    steps: int = 4000
    batch: int = 256
    rate: float = 0.016
    prune: Literal["off", "online", "rounds"] = "off"
    method: Literal["flatten", "head"] = "flatten"
    min_probability: float = 0.25
    # Without a quantile, rounds keep this share of the model's capacity.
    quantile: float | None = None
    capacity: float = 1.0
    narrow: bool = False
    # The controls rank noise: new for each row in each round, or fixed for each fact.
    rank: Literal["loss", "row noise", "fact noise"] = "loss"


@dataclass(frozen=True)
class Outcome:
    facts: float
    parameters: int
    # In passes over one row: 1 to score it, 3 to train on it.
    passes: int
    cpu_seconds: float


class Training:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.random = np.random.default_rng(run.seed)
        self.corpus = (
            corpora.bear()
            if run.beta is None
            else corpora.phone_book(run.people, run.beta, self.random)
        )
        self.model = Transformer(self.corpus.shape(run.width, run.hidden), run.seed)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), betas=BETAS, weight_decay=WEIGHT_DECAY, fused=True
        )
        self.rows = np.arange(len(self.corpus.rows))
        self.steps = self.passes = 0

    @torch.inference_mode()
    def answer_losses(self, facts: Indices | slice = slice(None)) -> Floats:
        tokens, answer = (
            torch.from_numpy(a[facts]) for a in (self.corpus.tokens, self.corpus.answer)
        )
        parts = map(self.model, tokens.split(self.run.batch), answer.split(self.run.batch))
        return torch.cat(list(parts)).numpy()

    def batches(self, rows: Indices) -> Iterator[Indices]:
        """Shuffle the rows anew for each epoch, without end."""
        queue = rows[:0]
        while True:
            while len(queue) < self.run.batch:
                queue = np.append(queue, self.random.permutation(rows))
            batch, queue = queue[: self.run.batch], queue[self.run.batch :]
            yield batch

    def learn(self, rows: Indices, kept: NDArray[np.bool_] | None = None) -> None:
        """Take a step. `kept` says for each of the rows whether its answer counts."""
        facts = self.corpus.rows[rows]
        weights = torch.from_numpy(self.corpus.trained[facts]).float()
        if kept is not None:
            in_fact = torch.from_numpy(self.corpus.answer[facts])
            weights *= span_weights(in_fact, torch.from_numpy(kept[:, None]))
        # Copies of a fact go through the model once, with their weights added.
        distinct, copy_of = np.unique(facts, return_inverse=True)
        weights = torch.zeros_like(weights).index_add(0, torch.from_numpy(copy_of), weights)

        done = self.steps / self.run.steps
        rate = self.run.rate * min(done / WARM_UP, 1, (1 - done) / COOL_DOWN)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        tokens = torch.from_numpy(self.corpus.tokens[distinct])
        self.model(tokens, weights[: len(distinct)]).sum().backward()
        self.optimizer.step()
        self.steps += 1
        self.passes += 3 * len(rows)

    def unpruned(self, steps: int) -> None:
        batches = self.batches(self.rows)
        for _ in range(steps):
            self.learn(next(batches))

    def online(self) -> None:
        run, batches = self.run, self.batches(self.rows)
        selector = OnlineSelector(run.quantile, run.method, run.min_probability, seed=run.seed)

        def draw() -> tuple[list[int], Floats, None]:
            rows = next(batches)
            self.passes += len(rows)
            distinct, copy_of = np.unique(self.corpus.rows[rows], return_inverse=True)
            return rows.tolist(), self.answer_losses(distinct)[copy_of], None

        for _ in range(run.steps):
            self.learn(np.array(selector.gather(draw, run.batch)))

    def in_rounds(self, store: Store) -> None:
        corpus, stretch = self.corpus, self.run.steps // (ROUNDS + 1)
        spans = corpus.spans and [corpus.spans[fact] for fact in corpus.rows]
        store.describe(self.rows.tolist(), corpus.answer.sum(axis=1)[corpus.rows], spans)
        self.unpruned(stretch)
        for _ in range(ROUNDS):
            kept = self.select(store)
            batches = self.batches(self.rows if self.corpus.spans else self.rows[kept])
            for _ in range(stretch):
                rows = next(batches)
                self.learn(rows, kept[rows] if self.corpus.spans else None)

    def select(self, store: Store) -> NDArray[np.bool_]:
        run, step, facts = self.run, self.steps, self.corpus.rows
        losses = self.answer_losses()
        if run.rank == "loss":
            # Copies share one loss, but the cost is that of a job which scores each row.
            ranked = losses[facts]
            self.passes += len(facts)
        elif run.rank == "row noise":
            ranked = self.random.random(len(facts))
        else:
            ranked = np.random.default_rng([run.seed, 1]).random(len(losses))[facts]
        limit: dict[str, float | None] = {"quantile": run.quantile}
        if run.quantile is None:
            capacity = round(run.capacity * store.capacity(self.model.size))
            if run.narrow:
                capacity = narrowed_capacity(capacity, memorised(losses), step / run.steps)
            limit = {"capacity": capacity}
        rule = {"method": run.method, "min_probability": run.min_probability}
        return store.prune(step, ranked, seed=run.seed * run.steps + step, **rule, **limit)


def memorised(losses: Floats) -> float:
    """The expected number of answers that sampling from the model gets exactly right."""
    return float(np.exp(-losses).sum())


def train(run: Run, dsn: str) -> Outcome:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    training = Training(run)
    start = time.process_time()
    if run.prune == "off":
        training.unpruned(run.steps)
    elif run.prune == "online":
        training.online()
    else:
        texts = [training.corpus.texts[fact] for fact in training.corpus.rows]
        with open_store(dsn, texts) as store:
            training.in_rounds(store)
    facts = memorised(training.answer_losses())
    return Outcome(facts, training.model.size, training.passes, time.process_time() - start)
