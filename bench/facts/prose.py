"""One training run on Wikipedia prose, with the steps of `pg-curate train --find-facts`."""

import math
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from bench.facts import passages
from bench.facts.passages import CONTEXT, VOCABULARY, Facts, Sequences
from bench.facts.store import Store, open_store
from pg_curate.training import span_weights

ROUNDS, WARM_UP = 9, 0.02
HEADS = 4
# A passage of more characters than this is long.
LONG = 1500


@dataclass(frozen=True)
class ProseRun:
    """All that decides a result. The seed picks the passages, the weights and the batches."""

    seed: int = 0
    width: int = 64
    steps: int = 3000
    batch: int = 16
    rate: float = 0.016
    spans: Literal["none", "found", "labelled"] = "none"
    method: Literal["flatten", "head"] = "head"
    quantile: float = 0.5
    # The controls rank noise: new in each round, or the same throughout.
    rank: Literal["loss", "new noise", "fixed noise"] = "loss"


@dataclass(frozen=True)
class ProseOutcome:
    # Labelled facts: the sum of exp(-loss), then those whose every token is the likeliest.
    facts: float
    exact: int
    in_long_passages: float
    labelled: int
    # The same sum on passages that were not trained on, which is credit for guessing.
    guessed: float
    # In nats a token: outside the labelled facts, and on passages that were not trained on.
    rest_loss: float
    other_loss: float
    tokens: int
    parameters: int
    cpu_seconds: float


class ProseModel(nn.Module):
    """A causal transformer of one layer, whose output shares the weights of its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.randn(VOCABULARY, width) * width**-0.5)
        self.position = nn.Parameter(torch.randn(CONTEXT, width) * width**-0.5)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Give the logits of every token but the first."""
        x = functional.embedding(tokens[:, :-1], self.token) + self.position
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        x = x + self.down(self.up(self.norms[1](x)).relu())
        return functional.linear(self.norms[2](x), self.token)


def token_losses(logits: Tensor, tokens: Tensor) -> Tensor:
    targets = tokens[:, 1:]
    losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.view_as(targets)


@torch.inference_mode()
def score(model: ProseModel, sequences: Sequences) -> tuple[Tensor, Tensor]:
    """Give each token's loss, and whether another token was likelier."""
    losses, wrong = [], []
    for tokens in sequences.tokens.split(16):
        logits = model(tokens)
        losses.append(token_losses(logits, tokens))
        wrong.append(logits.argmax(dim=2) != tokens[:, 1:])
    return torch.cat(losses), torch.cat(wrong)


class ProseTraining:
    def __init__(self, run: ProseRun) -> None:
        torch.manual_seed(run.seed)
        self.run = run
        self.passages = passages.passages_of(run.seed)
        self.texts = [passage.text for passage in self.passages]
        self.sequences = Sequences(self.texts, passages.tokenizer())
        self.model = ProseModel(run.width)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), betas=(0.9, 0.95), fused=True)
        # Every arm of a seed reads these batches, so all see the same tokens.
        count = len(self.sequences.tokens)
        epochs = [torch.randperm(count) for _ in range(run.steps * run.batch // count + 1)]
        self.batches = torch.cat(epochs).split(run.batch)[: run.steps]

    def learn(self, steps: range, facts: Facts | None = None, kept: Tensor | None = None) -> None:
        """`kept` says for each of the spans whether it counts."""
        for step in steps:
            rows, done = self.batches[step], (step + 1) / self.run.steps
            tokens, real = self.sequences.tokens[rows], self.sequences.real[rows]
            weights = real.float()
            if facts is not None and kept is not None:
                weights *= span_weights(facts.of_token[rows] >= 0, kept[facts.of_token[rows]])
            share = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
            self.optimizer.param_groups[0]["lr"] = self.run.rate * share
            self.optimizer.zero_grad()
            ((token_losses(self.model(tokens), tokens) * weights).sum() / real.sum()).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()

    def ranked(self, facts: Facts, step: int) -> NDArray[np.floating]:
        if self.run.rank == "loss":
            return facts.sums(score(self.model, self.sequences)[0]).numpy()
        stream = [self.run.seed, step if self.run.rank == "new noise" else 0]
        return np.random.default_rng(stream).random(len(facts.spans))

    def in_rounds(self, store: Store) -> None:
        run, stretch = self.run, self.run.steps // (ROUNDS + 1)
        labelled = [passage.labelled for passage in self.passages]
        facts = self.sequences.facts(store.find_facts() if run.spans == "found" else labelled)
        store.describe(facts.ids, facts.sums(self.sequences.real.int()).numpy(), facts.spans)
        self.learn(range(stretch))
        for step in range(stretch, run.steps, stretch):
            options = {"method": run.method, "quantile": run.quantile, "seed": step}
            kept = store.prune(step, self.ranked(facts, step), **options)
            self.learn(range(step, step + stretch), facts, torch.from_numpy(kept))

    def outcome(self, cpu_seconds: float) -> ProseOutcome:
        facts = self.sequences.facts([passage.labelled for passage in self.passages])
        losses, wrong = score(self.model, self.sequences)
        chances = (-facts.sums(losses)).exp()
        is_long = torch.tensor([len(self.texts[key]) > LONG for key in facts.ids])

        unseen = passages.other_passages()
        other = Sequences([passage.text for passage in unseen], passages.tokenizer())
        other_losses = score(self.model, other)[0]
        other_facts = other.facts([passage.labelled for passage in unseen])
        return ProseOutcome(
            facts=float(chances.sum()),
            exact=int((facts.sums(wrong.int()) == 0).sum()),
            in_long_passages=float(chances[is_long].sum()),
            labelled=len(facts.spans),
            guessed=float((-other_facts.sums(other_losses)).exp().sum()),
            rest_loss=float(losses[self.sequences.real & (facts.of_token < 0)].mean()),
            other_loss=float(other_losses[other.real].mean()),
            tokens=int(self.sequences.real[torch.cat(self.batches)].sum()),
            parameters=sum(parameter.numel() for parameter in self.model.parameters()),
            cpu_seconds=cpu_seconds,
        )


def train_on_prose(run: ProseRun, dsn: str) -> ProseOutcome:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    training = ProseTraining(run)
    start = time.process_time()
    if run.spans == "none":
        training.learn(range(run.steps))
    else:
        with open_store(dsn, training.texts) as store:
            training.in_rounds(store)
    return training.outcome(time.process_time() - start)
