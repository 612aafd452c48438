"""The kinds of files that an export can be."""

from pathlib import Path
from typing import Any, Protocol

from pg_curate.errors import CurateError
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.files.writers import Rows, Unwritable, writer_for

_TOKEN_OPTIONS = ("tokenizer", "split_special_tokens", "end_token", "start_token", "loss_mask")


class Format(Protocol):
    endings: list[str]
    """How the names of one shard's files end. The first is the extension of PATH."""
    columns: tuple[str, ...] | None
    """The columns that it needs besides the key and the text, or None for all."""

    def write(self, files: list[Path], query: Query, rows: Rows) -> int | None:
        """Write one shard, and return its number of tokens if it holds tokens."""

    def finish(self) -> dict[str, Any]:
        """Return its own fields of the manifest."""


def format_for(path: Path, options: ExportOptions) -> Format:
    if path.suffix == ".bin":
        if options.tokenizer is None:
            raise CurateError(f"{path} would hold token ids, so it needs --tokenizer")
        from pg_curate.exporting.megatron import Megatron

        return Megatron(options.tokenizer, options)
    for option in _TOKEN_OPTIONS:
        if getattr(options, option):
            raise CurateError(f"--{option.replace('_', '-')} needs a PATH that ends in .bin")
    return _Records(path)


class _Records:
    """JSON Lines or Parquet."""

    columns: tuple[str, ...] | None = None

    def __init__(self, path: Path) -> None:
        extension, self._write = writer_for(path)
        self.endings = [extension]

    def write(self, files: list[Path], query: Query, rows: Rows) -> None:
        try:
            with files[0].open("wb") as stream:
                self._write(stream, query.kinds, rows)
        except Unwritable as bad:
            key, value = (bad.row[query.place(name)] for name in (query.id_column, bad.column))
            raise CurateError(
                f"{self.endings[0]} cannot hold {value!s:.80}, which id {key} has in "
                f'"{bad.column}"; export a view that casts the column to text'
            ) from None

    def finish(self) -> dict[str, Any]:
        return {}
