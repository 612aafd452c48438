"""The `pg-curate` command: its parser, and what it prints when it fails."""

import argparse
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from pg_curate import __version__
from pg_curate.classifiers import commands as classifiers
from pg_curate.console import note
from pg_curate.errors import describe
from pg_curate.exporting import commands as exporting
from pg_curate.loading import commands as loading
from pg_curate.reporting import commands as reporting
from pg_curate.tokens import commands as tokens
from pg_curate.training import commands as training


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class _Stopped(KeyboardInterrupt):
    """A signal that asks the command to end. As after Ctrl-C, psycopg cancels its query."""


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Unwind on SIGTERM and SIGHUP, so that temporary files go. A second signal kills."""

    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise _Stopped(number)

    # A signal that the caller ignores, as nohup does, stays ignored.
    numbers = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def build_parser() -> argparse.ArgumentParser:
    """Each command sets `handler`, a function of the parsed arguments."""
    dsn_help = "connection string, URI or database name (default: the PG* variables, as for psql)"
    parser = _Parser(prog="pg-curate", description="Curate training text in PostgreSQL.")
    parser.add_argument("--version", action="version", version=f"pg-curate {__version__}")
    parser.add_argument("--dsn", help=dsn_help)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for commands in (loading, classifiers, tokens, exporting, reporting, training):
        commands.add_commands(subparsers)
    for command in subparsers.choices.values():
        # Without a default here, --dsn works on either side of the command's name.
        command.add_argument("--dsn", default=argparse.SUPPRESS, help=dsn_help)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with _stopping_cleanly():
            args.handler(args)
    except KeyboardInterrupt as stop:
        note("pg-curate: interrupted")
        return 128 + int(stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
    except Exception as error:
        if os.environ.get("PG_CURATE_DEBUG"):
            raise
        note(f"pg-curate: error: {describe(error)}")
        return 1
    return 0
