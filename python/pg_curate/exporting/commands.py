"""The options of `export`."""

import argparse
from pathlib import Path
from typing import Any

from pg_curate.commands import add_command, positive


def add_commands(subparsers: Any) -> None:
    add_command(
        subparsers, "export", "write a relation to files, with a manifest", _export_options, _export
    )


def _export_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("relation", metavar="RELATION", help="a table, a view or an operation's output")
    add("path", metavar="PATH", type=Path, help="NAME.jsonl, .jsonl.gz, .jsonl.zst or .parquet")
    add("--shards", type=positive, default=1, metavar="N", help="write N files of equal rows")
    add("--shuffle", type=int, metavar="SEED", help="random order (default: by id)")
    add("--allow-changed", action="store_true", help="export even if the source has changed")
    add("--id-column", metavar="NAME", help='default: the selection\'s, or "id"')
    add("--text-column", metavar="NAME", help='default: the selection\'s, or "text"')


def _export(args: argparse.Namespace) -> None:
    from pg_curate.exporting.export import ExportOptions, export

    options = ExportOptions(
        args.shards, args.shuffle, args.allow_changed, args.id_column, args.text_column
    )
    print(export(args.dsn, args.relation, args.path, options))
