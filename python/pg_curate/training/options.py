"""The options of scoring and training. The command's flags have the same names."""

from dataclasses import dataclass, fields
from typing import Any

from pg_curate.errors import CurateError
from pg_curate.training import defaults
from pg_curate.training.sources import Corpus, is_file, names_files


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """What scoring and training share."""

    corpus: Corpus
    losses: str
    run: str
    model: str
    tokenizer: str | None = None
    from_scratch: bool = False
    batch_size: int = 8
    batch_tokens: int | None = None
    max_length: int | None = None
    pack: bool = False
    precision: str | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Options of curate.prune. None leaves one at its default."""

    quantile: float | None = None
    method: str | None = None
    min_probability: float | None = None
    rank_by: str | None = None
    capacity: int | None = None
    last_steps: int | None = None
    unscored: str | None = None
    group_by: str | None = None
    low_quantile: float | None = None
    reference_run: str | None = None

    def given(self) -> dict[str, Any]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if value is not None}


_ONLINE = ("quantile", "method", "min_probability", "rank_by")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(JobOptions):
    steps: int
    save: str
    save_every: int = 500
    learning_rate: float = 1e-4
    warmup: float = 0.05
    weight_decay: float = 0.01
    accumulate: int = 1

    log_every: int = 50
    eval: list[str] | None = None
    eval_every: int | None = None
    report_to: str | None = None
    final_score: bool = True

    prune: str = "off"
    rule: Rule = Rule()
    rounds: int | None = None
    output: str | None = None
    replace: bool = False
    narrow: bool | None = None
    score_all: bool | None = None

    def __post_init__(self) -> None:
        """Refuse options that would have no effect, before anything slow starts."""
        rule = self.rule
        others = ("rounds", "output", "narrow", "score_all")
        for name in (*rule.given(), *(name for name in others if getattr(self, name) is not None)):
            if self.prune == "off" or (self.prune == "online" and name not in _ONLINE):
                needs = "online or rounds" if name in _ONLINE else "rounds"
                raise CurateError(f"{_flag(name)} needs --prune {needs}")
        if self.eval_every and not self.eval:
            raise CurateError("--eval-every needs --eval")
        if self.prune == "online" and rule.quantile is None:
            raise CurateError("--prune online needs --quantile")
        if self.prune == "online" and rule.rank_by == "auto":
            raise CurateError("--rank-by auto needs --prune rounds")
        if self.prune == "rounds":
            self._check_rounds()

    def _check_rounds(self) -> None:
        rule = self.rule
        if (rule.quantile is None) == (rule.capacity is None):
            raise CurateError("--prune rounds needs one of --quantile and --capacity")
        if self.rounds is None or self.output is None:
            raise CurateError("--prune rounds needs --rounds and --output")
        if self.narrow and (rule.capacity is None or rule.group_by):
            raise CurateError("--narrow needs --capacity, and does not work with --group-by")
        if rule.low_quantile is not None and rule.low_quantile >= (rule.quantile or 1):
            raise CurateError("--low-quantile must be below --quantile")
        if rule.reference_run and rule.method == "flatten":
            raise CurateError("--reference-run needs --method head")
        if self.steps <= self.rounds:
            raise CurateError(f"{self.rounds} rounds need at least {self.rounds + 1} steps")
        if names_files(self.corpus.names) or is_file(self.losses):
            raise CurateError("--prune rounds works in the database; for files use --prune online")

    def pruning(self) -> dict[str, Any]:
        """Return the rule's options, with the method that suits the others."""
        method = defaults.FOUND_FACTS_METHOD if self.corpus.find_facts else defaults.METHOD
        return {"method": "head" if self.rule.reference_run else method} | self.rule.given()

    def settings(self) -> dict[str, Any]:
        """Return the options that must be unchanged for a job to resume."""
        corpus = vars(self.corpus) | {"corpus": list(map(str, self.corpus.names))}
        del corpus["names"], corpus["dsn"]
        names = ["losses", "run", "model", "seed", "prune", "rounds", "output", "narrow"]
        if self.rounds:
            names += ["steps", "score_all"]
        return corpus | vars(self.rule) | {name: getattr(self, name) for name in names}
