"""The options of `load` and `load-losses`."""

import argparse
import codecs
import os
from typing import Any

from pg_curate.commands import add_command, positive

_FILES_HELP = (
    "a file, folder, quoted glob or export manifest, also at s3:// or hf://, "
    'or "-" for standard input'
)
_FORMATS = ("json", "parquet", "arrow", "csv", "warc", "wet", "html", "text")
_LOSS_FIELDS = ("step", "id", "loss", "tokens", "correct")


def add_commands(subparsers: Any) -> None:
    add_command(subparsers, "load", "load documents from files into a table", _load_options, _load)
    add_command(
        subparsers,
        "load-losses",
        "load the losses of a job that had no database",
        _losses_options,
        _losses,
    )


def _load_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("table", metavar="TABLE", type=_table, help="made if it does not exist")
    add("files", metavar="FILE", nargs="+", help=_FILES_HELP)
    add("--text-field", metavar="FIELD", help="the text; several are joined by spaces", **many)
    ids = parser.add_mutually_exclusive_group().add_argument
    ids("--id-field", metavar="FIELD", help='the key (default: "id", or else a running number)')
    ids("--no-id", action="store_true", help='number the rows, and keep any "id" in meta')
    add("--id-prefix", metavar="TEXT", default="", help="put this before each key")
    add("--records", metavar="PATH", help="where the records are inside a JSON object, as in a.b")
    add("--column", metavar="FIELD", help="give this field a column of its own", **many)
    add("--set", metavar="NAME=VALUE", type=_setting, help="fill a column with one value", **many)
    add("--file-column", metavar="NAME", type=_own_column, help="a column with each row's file")
    add("--dataset-split", metavar="NAME", help='load this split, such as train, or "all"', **many)
    add("--jobs", type=positive, default=1, metavar="N", help="load N files at once")
    add("--skip-bad", action="store_true", help="save bad records in TABLE_rejects, and go on")
    add("--format", choices=_FORMATS, help="default: told by the file's name")
    add("--encoding", type=_encoding, help="for text that is not Unicode, such as cp1252")
    add("--delimiter", type=_delimiter, help=r"for CSV; \t is a tab (default: told by content)")
    add("--header", type=_names, metavar="A,B,...", help="the fields of CSV that has no header")
    add(
        "--quoting", choices=("none", "double"), help="for CSV; with none, quotation marks are text"
    )
    add(
        "--extractor",
        choices=("resiliparse", "trafilatura"),
        default="resiliparse",
        help="what finds a page's main text (default: resiliparse)",
    )
    documents = parser.add_mutually_exclusive_group().add_argument
    documents(
        "--separator",
        metavar="TEXT",
        type=_separator,
        help=r"read text, with a document between such marks; \n is a line's end",
    )
    documents(
        "--split",
        choices=("line", "paragraph", "file"),
        help="read text, in which this is one document (default for text files: line)",
    )


def _load(args: argparse.Namespace) -> None:
    from pg_curate.files.records import ReadOptions
    from pg_curate.loading.documents import load
    from pg_curate.loading.fields import LoadOptions

    filled = {*dict(args.set), args.file_column}
    options = LoadOptions(
        read=ReadOptions(
            format=args.format,
            encoding=args.encoding,
            delimiter=args.delimiter,
            header=args.header,
            quoting=args.quoting,
            split=args.split,
            separator=args.separator,
            extractor=args.extractor,
            records=args.records,
            text_fields=tuple(args.text_field),
        ),
        id_field=args.id_field,
        no_id=args.no_id,
        id_prefix=args.id_prefix,
        columns=tuple(name for name in args.column if name not in filled),
        constants=dict(args.set),
        file_column=args.file_column,
        dataset_splits=tuple(name.lower() for name in args.dataset_split),
        skip_bad=args.skip_bad,
        jobs=args.jobs,
    )
    print(load(args.dsn, args.table, args.files, options))


def _losses_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", type=_table, help="made by curate.create_loss_table")
    add("files", metavar="FILE", nargs="+", help=_FILES_HELP)
    add("--run", metavar="NAME", help='the run of all rows (default: the field "run")')
    step = parser.add_mutually_exclusive_group().add_argument
    step("--step", type=int, metavar="N", help="the step of all rows")
    for column in _LOSS_FIELDS:
        (step if column == "step" else add)(
            f"--{column}-field", metavar="FIELD", default=column, help=f'default: "{column}"'
        )
    add(
        "--loss-is",
        choices=("sum", "mean"),
        default="sum",
        help="over a row's tokens; a mean is multiplied by their count (default: sum)",
    )


def _losses(args: argparse.Namespace) -> None:
    from pg_curate.loading.loss_rows import LogFormat
    from pg_curate.loading.losses import load_losses

    log = LogFormat(
        fields={name: getattr(args, f"{name}_field") for name in _LOSS_FIELDS},
        constants={
            name: value for name in ("run", "step") if (value := getattr(args, name)) is not None
        },
        mean=args.loss_is == "mean",
    )
    print(load_losses(args.dsn, args.table, args.files, log))


def _table(text: str) -> str:
    """With TABLE forgotten, a shell's glob would put the first file in its place."""
    if "://" in text:
        raise argparse.ArgumentTypeError("this is an address; name the table first")
    if os.path.exists(text) and ("/" in text or "." in text):
        raise argparse.ArgumentTypeError(f'"{text}" is a file or folder; name the table first')
    return text


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or name in ("", "id", "text", "meta"):
        raise argparse.ArgumentTypeError("expected NAME=VALUE, where NAME is not id, text or meta")
    return name, value


def _own_column(name: str) -> str:
    if name in ("", "id", "text", "meta"):
        raise argparse.ArgumentTypeError("expected a name other than id, text and meta")
    return name


def _separator(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected at least one character")
    return text.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\0", "\0")


def _encoding(text: str) -> str:
    try:
        "a".encode(name := codecs.lookup(text).name)
    except LookupError:
        raise argparse.ArgumentTypeError(f'unknown encoding "{text}"') from None
    return "utf-8-sig" if name == "utf-8" else name


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in (r"\t", "tab") else text
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError("expected one character, and not a quote or a newline")
    return delimiter
