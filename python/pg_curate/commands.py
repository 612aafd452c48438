"""What the commands' parsers share. A handler imports its code only when it runs."""

import argparse
from collections.abc import Callable
from typing import Any


def add_command(
    subparsers: Any,
    name: str,
    summary: str,
    add_options: Callable[[argparse.ArgumentParser], None],
    handler: Callable[[argparse.Namespace], None],
) -> None:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = subparsers.add_parser(name, help=summary, description=description)
    add_options(parser)
    parser.set_defaults(handler=handler)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of at least 1')
    return int(text)
