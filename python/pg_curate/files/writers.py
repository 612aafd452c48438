"""Writes rows as JSON Lines or Parquet, in flat memory and the same bytes every time."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, BinaryIO

import msgspec

from pg_curate.errors import CurateError
from pg_curate.files.streams import zstd

Rows = Iterable[Sequence[Any]]
Writer = Callable[[BinaryIO, dict[str, str], Rows], None]
"""Takes the file, each column's kind and the rows.

A kind is a key of SCALARS, one of those followed by "[]", or "json", whose values are JSON text.
"""

SCALARS = {
    "text": "string",
    "smallint": "int16",
    "integer": "int32",
    "bigint": "int64",
    "real": "float32",
    "double precision": "float64",
    "boolean": "bool",
    "date": "date32",
    "timestamp without time zone": "timestamp[us]",
    "timestamp with time zone": "timestamp[us]",
}
"""The PostgreSQL types that keep their type in a file, with Arrow's name for each."""

_ROW_GROUP_BYTES = 16 << 20


class Unwritable(Exception):
    """The format cannot hold one of a row's values."""

    def __init__(self, row: Sequence[Any], column: str) -> None:
        self.row, self.column = row, column


def writer_for(path: str) -> tuple[str, Writer]:
    """Return the extension of `path`, and the writer that it asks for."""
    writers: dict[str, Writer] = {".parquet": write_parquet}
    for name in (".jsonl", ".json", ".ndjson"):
        writers[name] = partial(_write_lines, nullcontext)
        writers[f"{name}.gz"] = partial(_write_lines, _gzip)
        writers[f"{name}.zst"] = partial(_write_lines, _zstd)
    for extension, writer in writers.items():
        if path.lower().endswith(extension):
            return path[-len(extension) :], writer
    raise CurateError(f"{path} must end in .jsonl, .jsonl.gz, .jsonl.zst, .parquet or .bin")


def _gzip(file: BinaryIO) -> Any:
    return gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)


def _zstd(file: BinaryIO) -> Any:
    return zstd.ZstdFile(file, "w", options={zstd.CompressionParameter.checksum_flag: 1})


def _write_lines(
    compress: Callable[[BinaryIO], Any], file: BinaryIO, kinds: dict[str, str], rows: Rows
) -> None:
    encode = msgspec.json.Encoder().encode
    raw = [name for name, kind in kinds.items() if kind == "json"]
    with compress(file) as stream:
        for row in rows:
            record = dict(zip(kinds, row, strict=True))
            for name in raw:
                record[name] = msgspec.Raw(record[name] or "null")
            try:
                stream.write(encode(record) + b"\n")
            except TypeError:
                _blame([row], dict.fromkeys(kinds, encode))
                raise


def write_parquet(file: BinaryIO, kinds: dict[str, str], rows: Rows) -> None:
    import pyarrow as pa  # Arrow is slow to import.
    import pyarrow.parquet as pq

    def arrow_type(kind: str) -> Any:
        if kind.endswith("[]"):
            return pa.list_(arrow_type(kind[:-2]))
        if kind == "timestamp with time zone":
            return pa.timestamp("us", "UTC")
        return pa.json_() if kind == "json" else pa.type_for_alias(SCALARS[kind])

    schema = pa.schema({name: arrow_type(kind) for name, kind in kinds.items()})
    with pq.ParquetWriter(file, schema, compression="zstd", write_batch_size=64) as parquet:
        for group in _row_groups(rows):
            try:
                table = pa.table(list(zip(*group, strict=True)), schema=schema)
            except (TypeError, ValueError):
                _blame(group, {field.name: partial(pa.scalar, type=field.type) for field in schema})
                raise
            parquet.write_table(table)


def _blame(rows: Rows, converters: dict[str, Callable[[Any], Any]]) -> None:
    """Convert the values one by one, to find the one that failed among many."""
    for row in rows:
        for (column, convert), value in zip(converters.items(), row, strict=True):
            try:
                convert(value)
            except (TypeError, ValueError):
                raise Unwritable(row, column) from None


def _row_groups(rows: Rows) -> Iterator[list[Sequence[Any]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += 64 * len(row) + sum(len(value) for value in row if hasattr(value, "__len__"))
        if size >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
