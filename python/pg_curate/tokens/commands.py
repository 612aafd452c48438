"""The options of `tokens`, and those that `export` shares with it."""

import argparse
from typing import Any

from pg_curate.commands import add_command


def add_commands(subparsers: Any) -> None:
    add_command(subparsers, "tokens", "count each row's tokens into a column", _options, _tokens)


def add_tokenizer_options(add: Any, required: bool) -> None:
    add(
        "--tokenizer",
        required=required,
        metavar="NAME",
        help="a name on the Hugging Face hub, a model's folder, or a tokenizer.json",
    )
    add(
        "--split-special-tokens",
        action="store_true",
        help="take <|endoftext|> and the like in a document for plain text",
    )


def add_chat_options(add: Any) -> None:
    """Set `chat` to a field's name, to True or False, or to None if the rows are to decide."""
    add(
        "--chat",
        nargs="?",
        const=True,
        metavar="FIELD",
        help="render the turns in this column, or field of meta, with the model's chat template "
        "(default: for the chats that load stored)",
    )
    add(
        "--no-chat", dest="chat", action="store_const", const=False, help="read chats as plain text"
    )


def _options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a table, or an output for only the rows that it keeps")
    add_tokenizer_options(add, required=True)
    add("--column", default="tokens", metavar="NAME", help='added if absent (default: "tokens")')
    add("--text-column", metavar="NAME", help='default: "text"')
    add("--recount", action="store_true", help="also count the rows that have a count")
    add_chat_options(add)


def _tokens(args: argparse.Namespace) -> None:
    from pg_curate.tokens.count import CountOptions, count_tokens
    from pg_curate.tokens.tokenizer import Tokenizer

    tokenizer = Tokenizer(args.tokenizer, args.split_special_tokens)
    options = CountOptions(args.column, args.text_column, args.chat, args.recount)
    print(count_tokens(args.dsn, args.table, tokenizer, options))
