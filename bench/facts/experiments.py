"""Each experiment's arms, with every finished run kept on disk."""

import json
import sys
from dataclasses import asdict, astuple, dataclass, replace
from typing import Protocol

from bench.common import Connection
from bench.evidence.cache import path_for, write_whole
from bench.facts.command import Adapter, FromScratch
from bench.facts.phone_book import PhoneBook
from bench.facts.runs import Arm, Outcome, Run, workspace

FIRST_SEED = 1


class Setup(Protocol):
    def outcome(self, run: Run, db: Connection, dsn: str) -> Outcome: ...


def outcome(setup: Setup, run: Run, dsn: str) -> Outcome:
    path = path_for(type(setup).__name__, [astuple(setup), astuple(run)]).with_suffix(".json")
    if not path.exists():
        with workspace(dsn) as db:
            found = setup.outcome(run, db, dsn)
        print(f"{setup}, {run}: {found}", file=sys.stderr, flush=True)
        write_whole(path, lambda partial: partial.write_text(json.dumps(asdict(found))))
    return Outcome(**json.loads(path.read_text()))


@dataclass(frozen=True)
class Case:
    """One corpus and one model."""

    name: str
    setup: Setup
    quantiles: tuple[float, ...]
    # The goals: a multiple of another arm's right answers, and limits of two other figures.
    gain: tuple[Arm, float | None]
    loss_rise: float | None = None
    capacity_share: float | None = None
    # For the arms but plain. By default they take its best rate.
    rate: float | None = None
    plain_rates: tuple[float, ...] = (0.005, 0.01, 0.02)
    controls: tuple[Arm, ...] = ("all weigh 4", "all weigh 16", "random")

    def tried(self, arm: Arm, dsn: str) -> list[Run]:
        if arm == "plain":
            return [Run(FIRST_SEED, arm, rate) for rate in self.plain_rates]
        rate = self.rate or self.best("plain", dsn).rate
        quantiles = self.quantiles if arm == "prune" else [None]
        return [Run(FIRST_SEED, arm, rate, quantile) for quantile in quantiles]

    def best(self, arm: Arm, dsn: str) -> Run:
        """The first seed chooses the baselines' settings. It is reported too, in their favour."""
        first, *others = tried = self.tried(arm, dsn)
        return max(tried, key=lambda run: outcome(self.setup, run, dsn).right) if others else first

    def outcome(self, arm: Arm, seed: int, dsn: str) -> Outcome:
        run = replace(self.best(arm, dsn), seed=seed)
        if arm == "random":
            run = replace(run, amount=self.outcome("focus", seed, dsn).chosen)
        return outcome(self.setup, run, dsn)

    @property
    def arms(self) -> tuple[Arm, ...]:
        return ("focus", "plain", "prune", *self.controls)


def biographies(people: int, steps: int, quantiles: tuple[float, ...], gain: float) -> Case:
    """Forty rows are about 768 tokens."""
    setup = FromScratch("biographies", people, 32, steps, ("--batch-size", 40))
    name = f"{people:,} people, {steps:,} steps"
    return Case(name, setup, quantiles, ("plain", gain), loss_rise=0.25)


def phone_book(people: int, beta: float, quantiles: tuple[float, ...]) -> Case:
    return Case(
        f"{people:,} people, β = {beta:g}",
        PhoneBook(people, beta),
        quantiles,
        ("plain", 0.98),
        capacity_share=0.9 if people > 1000 else None,
        rate=0.016,
        plain_rates=(0.016, 0.032, 0.064),
        controls=("one copy", "random"),
    )


CROWDED_BOOK = phone_book(1600, 1, (0.73, 0.76))
WIKIPEDIA = FromScratch("wikipedia", 40, 48, 600, ("--batch-tokens", 768), vocabulary=512)
BEAR = FromScratch("bear", 600, 32, 800, ("--batch-size", 32), vocabulary=512)
PRIMED = FromScratch("primer", 400, 32, 800, ("--batch-size", 32))
LORA = Adapter(PRIMED, base_rate=0.02, people=800, rank=4, steps=800, batch_size=64)

EXPERIMENTS = {
    "biographies": [
        biographies(100, 600, (0.7, 0.95), 0.98),
        biographies(800, 600, (0.35, 0.7), 1),
        biographies(1200, 3000, (0.7, 0.9), 1.5),
        biographies(2400, 3000, (0.35, 0.7), 2.5),
    ],
    "phone-book": [
        phone_book(200, 1, (0.9, 0.99)),
        phone_book(400, 0.5, (0.85, 0.95)),
        phone_book(1600, 0.5, (0.37, 0.41)),
        CROWDED_BOOK,
    ],
    "wikipedia": [Case("Wikipedia", WIKIPEDIA, (0.35, 0.6), ("prune", 1), loss_rise=0.1)],
    "bear": [Case("BEAR", BEAR, (0.35, 0.7), ("plain", None))],
    "lora": [
        Case(
            "LoRA", LORA, (0.05, 0.15), ("plain", 2), plain_rates=(0.01, 0.02), controls=("random",)
        )
    ],
}
