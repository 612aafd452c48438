"""Runs that are done once and remembered, and searches over them."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from bench.common import ROOT
from bench.facts.training import Outcome, Run, train

RESULTS = ROOT / "build" / "bench-facts"
TUNING_SEED, SEEDS = 0, (1, 2, 3)


@dataclass
class Lab:
    dsn: str
    # A row for each search: its name, the setting, and the facts memorised with each value.
    searches: list[tuple[str, str, str]] = field(default_factory=list)

    def outcome(self, run: Run) -> Outcome:
        settings = json.dumps(asdict(run), sort_keys=True)
        path = RESULTS / f"{hashlib.sha256(settings.encode()).hexdigest()[:16]}.json"
        if not path.exists():
            outcome = train(run, self.dsn)
            print(f"{outcome.facts:6.0f} facts: {run}", file=sys.stderr, flush=True)
            RESULTS.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps({"run": asdict(run), "outcome": asdict(outcome)}))
        return Outcome(**json.loads(path.read_text())["outcome"])

    def repeat(self, run: Run) -> list[Outcome]:
        """Run with each of the reported seeds."""
        return [self.outcome(replace(run, seed=seed)) for seed in SEEDS]

    def tune(self, name: str, run: Run, setting: str, grid: Sequence[float]) -> Run:
        """Choose the best value of a setting, with a seed that is not reported."""
        tried = {
            value: self.outcome(replace(run, seed=TUNING_SEED, **{setting: value})).facts
            for value in grid
        }
        found = ", ".join(f"{value:g}: {facts:.0f}" for value, facts in tried.items())
        self.searches.append((name, setting, found))
        return replace(run, **{setting: max(tried, key=tried.__getitem__)})
