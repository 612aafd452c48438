"""The options of `export`."""

import argparse
from dataclasses import fields
from typing import Any

from pg_curate.commands import add_command, positive
from pg_curate.exporting.options import ExportOptions
from pg_curate.tokens.commands import add_chat_options, add_tokenizer_options


def add_commands(subparsers: Any) -> None:
    add_command(
        subparsers, "export", "write a relation to files, with a manifest", _export_options, _export
    )


def _export_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("relation", metavar="RELATION", help="a table, a view or an operation's output")
    add(
        "path",
        metavar="PATH",
        help="NAME.jsonl, .jsonl.gz, .jsonl.zst, .parquet or .bin, here or on s3://",
    )
    add(
        "--shards",
        type=positive,
        metavar="N",
        help="write N files of equal rows (default: one a job)",
    )
    add("--jobs", type=positive, default=1, metavar="N", help="write N shards at once")
    add("--shuffle", type=int, metavar="SEED", help="random order (default: by id)")
    add("--allow-changed", action="store_true", help="export even if the source has changed")
    add("--id-column", metavar="NAME", help='default: the selection\'s, or "id"')
    add("--text-column", metavar="NAME", help='default: the one that steps edit, or "text"')
    add("--find-facts", action="store_true", help='add the column "facts", from curate.find_facts')

    add = parser.add_argument_group(
        "for token ids, in Megatron's NAME.bin or with --labels"
    ).add_argument
    add_tokenizer_options(add, required=False)
    add("--end-token", metavar="TOKEN", help="ends each document (default: the model's eos_token)")
    add(
        "--start-token",
        metavar="TOKEN",
        help="starts each document (default: the tokenizer's own; '' for none)",
    )
    add("--loss-mask", action="store_true", help="write masks and weights beside NAME.bin")
    add("--labels", action="store_true", help="write input_ids, labels and weights to NAME.parquet")
    add_chat_options(add)


def _export(args: argparse.Namespace) -> None:
    from pg_curate.exporting.export import export

    options = ExportOptions(**{f.name: getattr(args, f.name) for f in fields(ExportOptions)})
    print(export(args.dsn, args.relation, args.path, options))
