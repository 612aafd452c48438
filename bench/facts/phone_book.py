"""Training on a phone book until the model is full, in a loop of its own.

That takes a million rows a run, for which Transformers needs eight times as long. The losses
still go through LossWriter to the server, and its operations choose the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.common import Connection, scalar
from bench.facts import corpora
from bench.facts.model import Shape, Transformer
from bench.facts.runs import (
    ANSWER,
    ROUNDS,
    SCHEMA,
    Outcome,
    Run,
    choose_blindly,
    facts_chosen,
    load,
)
from pg_curate.training import LossWriter

STEPS, BATCH = 4000, 256
WARM_UP, COOL_DOWN = 0.02, 0.4
SHAPE = Shape(36, outputs=16, context=corpora.LETTERS + corpora.DIGITS - 1, width=16, hidden=64)

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class PhoneBook:
    people: int
    beta: float

    @staticmethod
    def capacity(parameters: int) -> float:
        """Return how many numbers fit, at 2 bits a parameter."""
        return 2 * parameters / corpora.BITS_PER_NUMBER

    def outcome(self, run: Run, db: Connection, dsn: str) -> Outcome:
        book = corpora.phone_book(run.seed, self.people, self.beta)
        training = Training(book, run)
        load(db, "corpus", book.rows)
        db.execute("SELECT curate.create_loss_table('corpus', 'losses')")
        if run.arm == "plain":
            training.learn(STEPS, kept(db, "corpus"))
        elif run.arm in ("prune", "focus"):
            with LossWriter(f"{SCHEMA}.losses", "bench", dsn=dsn) as writer:
                training.in_rounds(db, writer)
        else:
            choose_blindly(db, run, ANSWER)
            training.learn(STEPS, kept(db, "control"))
        chosen = facts_chosen(db, "cut") if run.arm == "focus" else None
        right = int(training.score()[1].sum())
        return Outcome(right, self.people, training.model.size, None, chosen)


def kept(db: Connection, relation: str) -> Indices:
    return np.array(scalar(db, f"SELECT array_agg(id ORDER BY id) FROM {relation}"))


class Training:
    def __init__(self, book: corpora.Corpus, run: Run) -> None:
        self.run = run
        self.random = np.random.default_rng(run.seed)
        people = {text: person for person, (text, _) in enumerate(book.questions)}
        self.person = np.array([people[text] for text, _ in book.rows])
        self.tokens = torch.tensor([[int(c, 36) for c in text if c != "="] for text in people])
        self.model = Transformer(SHAPE, run.seed)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), betas=(0.9, 0.99), fused=True)
        self.step = 0

    @torch.inference_mode()
    def score(self) -> tuple[Tensor, Tensor]:
        """Return the loss of each person's number, and whether it is right."""
        return self.model(self.tokens, corpora.DIGITS)

    def batches(self, rows: Indices) -> Iterator[Indices]:
        """Shuffle the rows anew for each epoch, without end."""
        queue = rows[:0]
        while True:
            while len(queue) < BATCH:
                queue = np.append(queue, self.random.permutation(rows))
            batch, queue = queue[:BATCH], queue[BATCH:]
            yield batch

    def learn(self, steps: int, rows: Indices) -> None:
        batches = self.batches(rows)
        for _ in range(steps):
            # Copies of a row go through the model once, with their weights added.
            people, copies = np.unique(self.person[next(batches)], return_counts=True)
            done = self.step / STEPS
            share = min(done / WARM_UP, 1, (1 - done) / COOL_DOWN)
            self.optimizer.param_groups[0]["lr"] = self.run.rate * share
            self.optimizer.zero_grad()
            losses, _ = self.model(self.tokens[people], corpora.DIGITS)
            (losses * torch.from_numpy(copies)).sum().backward()
            self.optimizer.step()
            self.step += 1

    def in_rounds(self, db: Connection, writer: LossWriter) -> None:
        rows, stretch = kept(db, "corpus"), STEPS // (ROUNDS + 1)
        # Focus gives the loss of a text to all its copies.
        scored = np.unique(self.person, return_index=True)[1] if self.run.arm == "focus" else rows
        self.learn(stretch, rows)
        for number in range(1, ROUNDS + 1):
            losses, right = (values[self.person[scored]] for values in self.score())
            tokens = [corpora.DIGITS] * len(scored)
            writer.write(self.step, scored.tolist(), losses, tokens=tokens, correct=right)
            writer.flush()
            rule = f"progress => {number / ROUNDS}"
            if self.run.arm == "prune":
                rule = f"quantile => {self.run.amount}, method => 'head', first_step => {self.step}"
            db.execute(
                f"SELECT curate.{self.run.arm}('corpus', 'losses', 'cut', {rule}, replace => true)"
            )
            self.learn(stretch, kept(db, "cut"))
