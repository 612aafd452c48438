"""The `pg-curate` command: its parser, and what it prints when it fails."""

import argparse
import os
from collections.abc import Sequence
from typing import NoReturn

from pg_curate import __version__
from pg_curate.console import note
from pg_curate.errors import describe
from pg_curate.exporting import commands as exporting
from pg_curate.loading import commands as loading
from pg_curate.reporting import commands as reporting
from pg_curate.training import commands as training


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    """Each command sets `handler`, a function of the parsed arguments."""
    dsn_help = "connection string, URI or database name (default: the PG* variables, as for psql)"
    parser = _Parser(prog="pg-curate", description="Curate training text in PostgreSQL.")
    parser.add_argument("--version", action="version", version=f"pg-curate {__version__}")
    parser.add_argument("--dsn", help=dsn_help)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for commands in (loading, exporting, reporting, training):
        commands.add_commands(subparsers)
    for command in subparsers.choices.values():
        # Without a default here, --dsn works on either side of the command's name.
        command.add_argument("--dsn", default=argparse.SUPPRESS, help=dsn_help)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        args.handler(args)
    except KeyboardInterrupt:
        note("pg-curate: interrupted")
        return 130
    except Exception as error:
        if os.environ.get("PG_CURATE_DEBUG"):
            raise
        note(f"pg-curate: error: {describe(error)}")
        return 1
    return 0
