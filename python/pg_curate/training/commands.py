"""The flags of `pg-curate score`, `train` and `probe`. PyTorch loads only when one runs."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from pg_curate.commands import add_command, positive
from pg_curate.tokens.commands import add_chat_options
from pg_curate.training import defaults
from pg_curate.training.corpus import Corpus
from pg_curate.training.options import JobOptions, ProbeOptions, Rule, TrainOptions

T = TypeVar("T")


def add_commands(commands: Any) -> None:
    add_command(commands, "score", "record a model's loss on every row or fact", _scoring, _score)
    add_command(commands, "train", "train a model, record losses, and prune", _training, _train)
    add_command(commands, "probe", "count the questions that a model answers", _probing, _probe)


def _scoring(parser: argparse.ArgumentParser) -> None:
    _job(parser)
    parser.add_argument("--step", type=_whole, help="step to record (default: the run's next)")


def _probing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="QUESTIONS", help="a relation or files: question and answer")
    add("--model", required=True, help="a Hugging Face name, or a folder")
    add("--against", metavar="MODEL", help="a second model, to compare with")
    add("--by", metavar="COLUMN", help="also give the shares for each of its values")
    chat = "ask in a chat (default: if train gave either model chats)"
    add("--chat", action=argparse.BooleanOptionalAction, help=chat)
    add("--separator", metavar="TEXT", help="between question and answer (default: a space)")
    add("--losses", help="record each answer in this table, or .jsonl or .parquet file")
    add("--run", help="names the losses; those of --against are RUN_against")
    add("--id-column", metavar="COLUMN")
    add("--tokenizer", help="a name or folder (default: each model's)")
    _batches(parser, ProbeOptions.batch_size)


def _job(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "names", nargs="+", metavar="CORPUS", help="a relation, or exported files (./ for a folder)"
    )
    add("--losses", required=True, help="a table, made if need be, or a .jsonl or .parquet file")
    # torchrun mistakes --run for its own --run-path, unless "--" comes before the program.
    add("--run", "--run-name", required=True, help="names the losses (torchrun needs --run-name)")
    add("--model", required=True, help="a Hugging Face name, a folder, or a config's .json file")
    add("--tokenizer", help="a name or folder (default: the model's)")
    add("--from-scratch", action="store_true", help="take the model's config, not its weights")
    add("--id-column", metavar="COLUMN")
    add("--text-column", metavar="COLUMN")
    add("--find-facts", action="store_true", help="take the facts that curate.find_facts finds")
    add("--spans-column", metavar="COLUMN", help="holds the ranges of each row's facts")
    add("--facts", action=argparse.BooleanOptionalAction, help="a loss per fact (default: if any)")
    add("--answer-after", metavar="TEXT", help="count only the tokens after a row's last TEXT")
    add_chat_options(add)
    _batches(parser, JobOptions.batch_size)
    add("--seed", type=_whole)


def _batches(parser: argparse.ArgumentParser, rows: int) -> None:
    add = parser.add_argument
    size = parser.add_mutually_exclusive_group().add_argument
    size("--batch-size", type=positive, metavar="N", help=f"rows a rank (default: {rows})")
    size("--batch-tokens", type=positive, metavar="N", help="tokens a rank, in whole rows")
    add("--max-length", type=positive, metavar="N", help="tokens a sequence (default: up to 1024)")
    add("--pack", action="store_true", help="put several short rows in one sequence")
    add("--precision", choices=["bf16", "float32"], help="(default: bf16 on a GPU that has it)")


def _training(parser: argparse.ArgumentParser) -> None:
    _job(parser)
    add = parser.add_argument_group("training").add_argument
    add("--steps", type=positive, required=True, help="updates of the model")
    add("--save", metavar="DIR", required=True, help="for the model; a second run resumes from it")
    add("--save-every", type=positive, metavar="N", help="steps (default: 500)")
    add("--learning-rate", "--lr", type=_amount, help="AdamW's peak (default: 1e-4)")
    add("--warmup", type=_share, help="share of the steps (default: 0.05)")
    add("--weight-decay", type=_amount, help="(default: 0.01)")
    add("--accumulate", type=positive, metavar="N", help="batches in a step")
    add("--lora-rank", type=positive, metavar="N", help="train and save a LoRA adapter alone")
    add("--allow-changed", action="store_true", help="train on an output that is out of date")

    add = parser.add_argument_group("watching").add_argument
    add("--log-every", type=positive, metavar="N", help="steps between lines (default: 50)")
    add("--eval", action="append", metavar="CORPUS", help="report the loss on this held-out text")
    add("--eval-every", type=positive, metavar="N", help="steps (default: as --save-every)")
    add("--report-to", choices=["tensorboard"], help="write curves under --save")
    add(
        "--final-score",
        action=argparse.BooleanOptionalAction,
        help="record the final model's loss on every row or fact (default: yes)",
    )

    add = parser.add_argument_group("pruning", "See curate.focus and curate.prune.").add_argument
    add(
        "--prune",
        choices=["focus", "rounds", "online", "off"],
        help="focus needs no quantile (default: rounds with --rounds, else off)",
    )
    add("--quantile", type=_share, help="drop losses above this quantile")
    methods = f"(default: {defaults.METHOD}; {defaults.FOUND_FACTS_METHOD} with --find-facts)"
    add("--method", choices=["flatten", "head"], help=methods)
    add("--min-probability", type=_share, help=f"(default: {defaults.MIN_PROBABILITY})")
    add("--rank-by", choices=["auto", "sum", "per_token"], help="(default: auto; sum online)")

    add = parser.add_argument_group("pruning in rounds").add_argument
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    add("--rounds", type=positive, metavar="R", help="how often to score and prune")
    add("--output", metavar="NAME", help="prune into NAME_r1, NAME_r2, ...")
    add("--replace", **flag, help="replace the outputs of an earlier run")
    add("--score-all", **flag, help="score every row, not only those of the next stretch")
    add("--capacity", type=positive, help="facts that the model can hold, in place of --quantile")
    add("--narrow", **flag, help="lower --capacity from round to round")
    add("--low-quantile", type=_share, help="also drop losses below this quantile")
    add("--reference-run", metavar="RUN", help="rank each loss minus its loss in that run")
    add("--last-steps", type=positive, metavar="N", help="rank by the mean of N scoring passes")
    add("--unscored", choices=["keep", "drop"], help="(default: keep)")
    add("--group-by", metavar="COLUMN", help="prune each group by itself")


def _number(kind: Callable[[str], float], low: float, high: float, name: str) -> Any:
    def parse(text: str) -> float:
        try:
            if low <= kind(text) <= high and kind(text) != math.inf:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f'"{text}" is not {name}')

    return parse


_whole = _number(int, 0, 2**62, "a whole number")
_amount = _number(float, 0, math.inf, "a number of at least 0")
_share = _number(float, 0, 1, "between 0 and 1")


def _typed(kind: type[T], args: argparse.Namespace, **others: Any) -> T:
    """Fill a dataclass from the flags of the same names. Those not given keep its defaults."""
    flags = {field.name: getattr(args, field.name, None) for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in flags.items() if value is not None} | others)


def _score(args: argparse.Namespace) -> None:
    options = _typed(JobOptions, args, corpus=_typed(Corpus, args))
    from pg_curate.training.score import score

    score(options, args.step)


def _probe(args: argparse.Namespace) -> None:
    options = _typed(ProbeOptions, args, corpus=_typed(Corpus, args))
    from pg_curate.training.probe import probe

    print(probe(options))


def _train(args: argparse.Namespace) -> None:
    prune = args.prune or ("rounds" if args.rounds else "off")
    corpus, rule = _typed(Corpus, args), _typed(Rule, args)
    options = _typed(TrainOptions, args, corpus=corpus, rule=rule, prune=prune)
    from pg_curate.training.train import train

    train(options)
