"""The options of `load-classifier`."""

import argparse
from typing import Any

from pg_curate.commands import add_command


def add_commands(subparsers: Any) -> None:
    summary = "store a fastText model as a classifier"
    add_command(subparsers, "load-classifier", summary, _options, _load)


def _options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", type=_table_name, help="the table to make")
    add(
        "file",
        metavar="FILE",
        help="a supervised fastText model, .bin or .ftz; may be s3:// or hf://",
    )
    add("--replace", action="store_true", help="put the model in place of a classifier's own")


def _table_name(text: str) -> str:
    if text.endswith((".bin", ".ftz")):
        raise argparse.ArgumentTypeError(f'"{text}" looks like a file; name the table first')
    return text


def _load(args: argparse.Namespace) -> None:
    from pg_curate.classifiers.load import load_classifier

    print(load_classifier(args.dsn, args.name, args.file, args.replace))
