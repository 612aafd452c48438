"""The kinds of files that an export can be."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pg_curate.errors import CurateError
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.files.writers import Rows, Unwritable, writer_for

if TYPE_CHECKING:
    from pg_curate.tokens.tokenizer import Tokenizer

_TOKEN_OPTIONS = ("tokenizer", "split_special_tokens", "end_token", "start_token", "chat")


class Format(Protocol):
    endings: list[str]
    """How the names of one shard's files end. The first is the extension of PATH."""

    def write(self, files: list[Path], rows: Rows, tally: Counter[str]) -> None:
        """Write one shard, and count what `finish` needs to know, such as "tokens"."""

    def finish(self, tally: Counter[str]) -> dict[str, Any]:
        """Say what the user should know of all shards, and return its fields of the manifest."""


def tokenizer_for(path: str, options: ExportOptions) -> "Tokenizer | None":
    """Check that the options fit the path, and load the tokenizer if the files hold tokens."""
    is_megatron = path.endswith(".bin")
    if options.labels and not path.endswith(".parquet"):
        raise CurateError("--labels needs a PATH that ends in .parquet")
    if options.loss_mask and not is_megatron:
        raise CurateError("--loss-mask needs a PATH that ends in .bin")
    if is_megatron or options.labels:
        if options.tokenizer is None:
            raise CurateError(f"{path} would hold token ids, so it needs --tokenizer")
        from pg_curate.tokens.tokenizer import Tokenizer

        return Tokenizer(options.tokenizer, options.split_special_tokens)
    for option in _TOKEN_OPTIONS:
        if getattr(options, option):
            raise CurateError(
                f"--{option.replace('_', '-')} needs a PATH that ends in .bin, or --labels"
            )
    writer_for(path)
    return None


def format_for(
    path: str, query: Query, options: ExportOptions, tokenizer: "Tokenizer | None"
) -> Format:
    if tokenizer is None:
        return _Records(path, query)
    from pg_curate.exporting.labels import Labels
    from pg_curate.exporting.megatron import Megatron
    from pg_curate.exporting.sequences import Sequencer

    sequencer = Sequencer(tokenizer, query, options)
    return Labels(sequencer, query) if options.labels else Megatron(sequencer, query, options)


class _Records:
    """JSON Lines or Parquet."""

    def __init__(self, path: str, query: Query) -> None:
        extension, self._write = writer_for(path)
        self.endings, self._query = [extension], query

    def write(self, files: list[Path], rows: Rows, tally: Counter[str]) -> None:
        query = self._query
        try:
            with files[0].open("wb") as stream:
                self._write(stream, query.kinds, rows)
        except Unwritable as bad:
            key, value = (bad.row[query.place(name)] for name in (query.id_column, bad.column))
            raise CurateError(
                f"{self.endings[0]} cannot hold {value!s:.80}, which id {key} has in "
                f'"{bad.column}"; export a view that casts the column to text'
            ) from None

    def finish(self, tally: Counter[str]) -> dict[str, Any]:
        return {}
