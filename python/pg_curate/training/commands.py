"""The options of `pg-curate score` and `train`. PyTorch loads only when one of them runs."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from pg_curate.errors import CurateError
from pg_curate.training import defaults
from pg_curate.training.sources import is_file, names_files

ONLINE_OPTIONS = ("quantile", "method", "min_probability", "rank_by")
PRUNE_OPTIONS = (*ONLINE_OPTIONS, "capacity", "last_steps", "unscored", "group_by")


def add_commands(commands: Any) -> None:
    score = _add_command(commands, "score", "record a model's loss on every row or fact", _score)
    score.add_argument("--step", type=_whole, help="step to record (default: the run's next)")

    train = _add_command(commands, "train", "train a model, record losses, and prune", _train)
    add = train.add_argument_group("training").add_argument
    add("--steps", type=_positive, required=True, help="updates of the model")
    add("--save", metavar="DIR", required=True, help="for the model; a second run resumes from it")
    add("--save-every", type=_positive, default=500, metavar="N", help="steps (default: 500)")
    add("--learning-rate", "--lr", type=_amount, default=1e-4, help="AdamW's peak (default: 1e-4)")
    add("--warmup", type=_share, default=0.05, help="share of the steps (default: 0.05)")
    add("--weight-decay", type=_amount, default=0.01, help="(default: 0.01)")
    add("--accumulate", type=_positive, default=1, metavar="N", help="batches in a step")

    add = train.add_argument_group("pruning", "See curate.prune for the rule.").add_argument
    add(
        "--prune",
        choices=["rounds", "online", "off"],
        help="(default: rounds with --rounds, else off)",
    )
    add("--quantile", type=_share, help="drop losses above this quantile")
    add("--method", choices=["flatten", "head"], help=f"(default: {defaults.METHOD})")
    add("--min-probability", type=_share, help=f"(default: {defaults.MIN_PROBABILITY})")
    add("--rank-by", choices=["sum", "per_token"], help="(default: sum)")

    add = train.add_argument_group("pruning in rounds").add_argument
    add("--rounds", type=_positive, metavar="R", help="how often to score and prune")
    add("--output", metavar="NAME", help="prune into NAME_r1, NAME_r2, ...")
    add("--replace", action="store_true", help="replace the outputs of an earlier run")
    add("--capacity", type=_positive, help="facts that the model can hold, in place of --quantile")
    add("--narrow", action="store_true", default=None, help="lower --capacity from round to round")
    add("--last-steps", type=_positive, metavar="N", help="rank by the mean of N scoring passes")
    add("--unscored", choices=["keep", "drop"], help="(default: keep)")
    add("--group-by", metavar="COLUMN", help="prune each group by itself")


def _add_command(
    commands: Any, name: str, summary: str, handler: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    add = parser.add_argument
    add(
        "corpus",
        nargs="+",
        metavar="CORPUS",
        help="a relation, or exported files (./ for a folder)",
    )
    add("--losses", required=True, help="a table, made if need be, or a .jsonl or .parquet file")
    # torchrun mistakes --run for its own --run-path, unless "--" comes before the program.
    add("--run", "--run-name", required=True, help="names the losses (torchrun needs --run-name)")
    add("--model", required=True, help="a Hugging Face name, a folder, or a config's .json file")
    add("--tokenizer", help="a name or folder (default: the model's)")
    add("--from-scratch", action="store_true", help="take the model's config, not its weights")
    add("--id-column", default="id", metavar="COLUMN")
    add("--text-column", default="text", metavar="COLUMN")
    add("--spans-column", metavar="COLUMN", help="holds the ranges of each row's facts")
    add("--facts", action=argparse.BooleanOptionalAction, help="a loss per fact (default: if any)")
    add("--batch-size", type=_positive, default=8, metavar="N", help="rows a rank (default: 8)")
    add("--max-length", type=_positive, metavar="N", help="tokens a sequence (default: up to 1024)")
    add("--pack", action="store_true", help="put several short rows in one sequence")
    add("--seed", type=_whole, default=0)
    return parser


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
_positive = _number(int, 1, 2**62, "a whole number above 0")
_amount = _number(float, 0, math.inf, "a number of at least 0")
_share = _number(float, 0, 1, "between 0 and 1")


def given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    """Return those of the options that the user set."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _check_pruning(args: argparse.Namespace) -> None:
    """Refuse options that would have no effect, before anything slow starts."""
    all_options = (*PRUNE_OPTIONS, "rounds", "output", "narrow")
    allowed = {"rounds": all_options, "online": ONLINE_OPTIONS, "off": ()}[args.prune]
    for name in given(args, all_options).keys() - set(allowed):
        needs = "online or rounds" if name in ONLINE_OPTIONS else "rounds"
        raise CurateError(f"--{name.replace('_', '-')} needs --prune {needs}")
    if args.prune == "online" and args.quantile is None:
        raise CurateError("--prune online needs --quantile")
    if args.prune == "rounds":
        if (args.quantile is None) == (args.capacity is None):
            raise CurateError("--prune rounds needs one of --quantile and --capacity")
        if args.rounds is None or args.output is None:
            raise CurateError("--prune rounds needs --rounds and --output")
        if args.narrow and (args.capacity is None or args.group_by):
            raise CurateError("--narrow needs --capacity, and does not work with --group-by")
        if args.steps <= args.rounds:
            raise CurateError(f"{args.rounds} rounds need at least {args.rounds + 1} steps")
        if names_files(args.corpus) or is_file(args.losses):
            raise CurateError("--prune rounds works in the database; for files use --prune online")


def _score(args: argparse.Namespace) -> None:
    from pg_curate.training.job import score

    score(args)


def _train(args: argparse.Namespace) -> None:
    args.prune = args.prune or ("rounds" if args.rounds else "off")
    _check_pruning(args)
    from pg_curate.training.loop import train

    train(args)
