"""The options of `report`."""

import argparse
from pathlib import Path
from typing import Any

from pg_curate.commands import add_command


def add_commands(subparsers: Any) -> None:
    add_command(
        subparsers, "report", "describe a selection on one HTML page", _report_options, _report
    )


def _report_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUTPUT", help="an operation's output")
    add("path", metavar="PATH.html", type=_page)
    add("--by", metavar="COLUMN", help="the column, or meta.FIELD, that names a document's source")


def _report(args: argparse.Namespace) -> None:
    from pg_curate.reporting.report import report

    print(report(args.dsn, args.output, args.path, args.by))


def _page(text: str) -> Path:
    if not text.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f'"{text}" must end in .html')
    return Path(text)
