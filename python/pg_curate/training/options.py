"""The options of scoring and training. The command's flags have the same names."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from pg_curate.errors import CurateError
from pg_curate.training import defaults
from pg_curate.training.corpus import Corpus, is_file, names_files


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Which model to run, and how."""

    model: str
    tokenizer: str | None = None
    from_scratch: bool = False
    batch_size: int = 8
    batch_tokens: int | None = None
    max_length: int | None = None
    pack: bool = False
    precision: str | None = None
    seed: int = 0
    lora_rank: int | None = None


@dataclass(frozen=True, kw_only=True)
class JobOptions(ModelOptions):
    """What scoring and training share."""

    corpus: Corpus
    losses: str
    run: str


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(ModelOptions):
    corpus: Corpus
    against: str | None = None
    by: str | None = None
    chat: bool | None = None
    separator: str | None = None
    losses: str | None = None
    run: str | None = None
    batch_size: int = 32

    def __post_init__(self) -> None:
        if (self.losses is None) != (self.run is None):
            raise CurateError("--losses and --run go together")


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
_FOCUS = ("rounds", "output", "group_by", "score_all")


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
    allow_changed: bool = False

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
            if self.prune == "focus" and name not in _FOCUS:
                raise CurateError(f"{_flag(name)} does not go with --prune focus, which needs none")
            if self.prune == "off" or (self.prune == "online" and name not in _ONLINE):
                needs = "online or rounds" if name in _ONLINE else "rounds"
                needs = "focus or rounds" if name in _FOCUS else needs
                raise CurateError(f"{_flag(name)} needs --prune {needs}")
        if self.eval_every and not self.eval:
            raise CurateError("--eval-every needs --eval")
        if self.prune == "online" and rule.quantile is None:
            raise CurateError("--prune online needs --quantile")
        if self.prune == "online" and rule.rank_by == "auto":
            raise CurateError("--rank-by auto needs --prune rounds")
        if self.prune in ("rounds", "focus"):
            self._check_rounds()

    def _check_rounds(self) -> None:
        rule = self.rule
        if self.prune == "rounds" and (rule.quantile is None) == (rule.capacity is None):
            raise CurateError("--rounds needs --prune focus, or one of --quantile and --capacity")
        if self.rounds is None or self.output is None:
            raise CurateError(f"--prune {self.prune} needs --rounds and --output")
        if self.narrow and (rule.capacity is None or rule.group_by):
            raise CurateError("--narrow needs --capacity, and does not work with --group-by")
        if rule.low_quantile is not None and rule.low_quantile >= (rule.quantile or 1):
            raise CurateError("--low-quantile must be below --quantile")
        if rule.reference_run and rule.method == "flatten":
            raise CurateError("--reference-run needs --method head")
        if self.steps <= self.rounds:
            raise CurateError(f"{self.rounds} rounds need at least {self.rounds + 1} steps")
        if names_files(self.corpus.names) or is_file(self.losses):
            raise CurateError(
                f"--prune {self.prune} works in the database; for files use --prune online"
            )

    def pruning(self) -> dict[str, Any]:
        """Return the rule's options, with the method that suits the others."""
        if self.prune in ("off", "focus"):
            return self.rule.given()
        method = defaults.FOUND_FACTS_METHOD if self.corpus.find_facts else defaults.METHOD
        return {"method": "head" if self.rule.reference_run else method} | self.rule.given()

    def settings(self) -> dict[str, Any]:
        """Return the options that must be unchanged for a job to resume."""
        corpus = vars(self.corpus) | {"corpus": list(map(str, self.corpus.names))}
        del corpus["names"], corpus["dsn"]
        names = ["losses", "run", "model", "seed", "prune", "rounds", "output", "narrow"]
        names += ["lora_rank"]
        if self.rounds:
            names += ["steps", "score_all"]
        return corpus | vars(self.rule) | {name: getattr(self, name) for name in names}

    def resuming(self, stored: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return these options and a checkpoint's settings, as the release that made it meant them.

        A job keeps the rule and the labels that it began with, whatever the defaults are now.
        """
        options = self
        if "chat" not in stored:
            stored = {"chat": False, "answer_after": None, "lora_rank": None} | stored
            options = replace(options, corpus=replace(self.corpus, chat=self.corpus.chat or False))
        if "find_facts" not in stored and self.prune == "rounds":
            # Release 1.0.0 ranked sums, and scored every row in every round.
            stored = stored | {"rank_by": stored.get("rank_by") or "sum"}
            rule = replace(self.rule, rank_by=self.rule.rank_by or "sum")
            options = replace(options, rule=rule, score_all=True)
        return options, stored
