"""Runs that are done once and remembered, and searches over them."""

import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bench.common import ROOT

RESULTS = ROOT / "build" / "bench-facts"
TUNING_SEED, SEEDS = 0, (1, 2, 3)


@dataclass
class Lab:
    """Runs and outcomes are dataclasses. A run has a `seed`, and an outcome has `facts`."""

    dsn: str
    train: Callable[[Any, str], Any]
    outcome_type: type
    # A row for each search: its name, the setting, and the facts memorised with each value.
    searches: list[tuple[str, str, str]] = field(default_factory=list)

    def outcome(self, run: Any) -> Any:
        settings = json.dumps(asdict(run), sort_keys=True)
        path = RESULTS / f"{hashlib.sha256(settings.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            outcome = self.train(run, self.dsn)
            print(f"{outcome.facts:6.0f} facts: {run}", file=sys.stderr, flush=True)
            RESULTS.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"run": asdict(run), "outcome": asdict(outcome)}))
        return self.outcome_type(**json.loads(path.read_text())["outcome"])

    def repeat(self, run: Any) -> list[Any]:
        """Run with each of the reported seeds."""
        return [self.outcome(replace(run, seed=seed)) for seed in SEEDS]

    def tune(self, name: str, run: Any, setting: str, grid: Sequence[float]) -> Any:
        """Choose the best value of a setting, with a seed that is not reported."""
        tried = {
            value: self.outcome(replace(run, seed=TUNING_SEED, **{setting: value})).facts
            for value in grid
        }
        found = ", ".join(f"{value:g}: {facts:.0f}" for value, facts in tried.items())
        self.searches.append((name, setting, found))
        return replace(run, **{setting: max(tried, key=tried.__getitem__)})
