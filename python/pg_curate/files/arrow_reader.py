"""Parquet and Arrow files, a few megabytes at a time, as the values that JSON has."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pg_curate.files.records import Bad, Entries
from pg_curate.files.streams import MARK_INVALID

_BATCH_BYTES = 4 << 20


def read_parquet(stream: Any) -> Entries:
    return _records(_parquet_batches(stream), "Parquet")


def read_arrow(stream: Any, head: bytes) -> Entries:
    return _records(_arrow_batches(stream, head), "Arrow")


def _rows_at_once(rows: int, size: int) -> int:
    return min(max(rows * _BATCH_BYTES // (size + 1), 1), 1024)


def _parquet_batches(stream: Any) -> Iterator[Any]:
    # Without a buffer size, Arrow reads a row group's whole column at once.
    file = pq.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=True
    )
    for group in range(file.num_row_groups):
        size = file.metadata.row_group(group)
        rows = _rows_at_once(size.num_rows, size.total_byte_size)
        yield from file.iter_batches(rows, row_groups=[group], use_threads=False)


def _arrow_batches(stream: Any, head: bytes) -> Iterator[Any]:
    if head.startswith(b"ARROW1"):
        file = pa.ipc.open_file(stream)
        batches = map(file.get_batch, range(file.num_record_batches))
    else:
        batches = pa.ipc.open_stream(stream)
    for batch in batches:
        # Arrow trusts a file's offsets, and would crash on damaged ones.
        batch.validate(full=True)
        rows = _rows_at_once(batch.num_rows, batch.get_total_buffer_size())
        yield from (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))


def _records(batches: Iterator[Any], kind: str) -> Entries:
    number = 0
    try:
        for batch in batches:
            names = batch.schema.names
            if len(set(names)) < len(names):
                yield 1, Bad(f'two columns are named "{max(names, key=names.count)}"', fatal=True)
                return
            for values in zip(*map(_values, batch.columns), strict=True):
                number += 1
                yield number, dict(zip(names, values, strict=True))
    except (pa.ArrowException, OSError) as error:
        yield number + 1, Bad(f"the {kind} file is truncated or damaged ({error})", last=True)


def _values(column: Any) -> list[Any]:
    if isinstance(column.type, pa.JsonType):
        return [None if text is None else json.loads(text) for text in _values(column.storage)]
    try:
        return _as_list(column, pa.large_string())
    except (UnicodeDecodeError, pa.ArrowInvalid):
        return [_decode(value) for value in _as_list(column, pa.large_binary())]


def _as_list(column: Any, string: Any) -> list[Any]:
    # Asking for dictionaries slows every column, so only those with a map ask.
    maps = "lossy" if "map<" in str(column.type) else None
    return list(column.cast(_plain(column.type, string)).to_pylist(maps_as_pydicts=maps))


def _plain(kind: Any, string: Any) -> Any:
    """Return `kind` with times as text, since Python's lack nanoseconds, and text as `string`."""
    types = pa.types
    if types.is_dictionary(kind):
        return _plain(kind.value_type, string)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type, string)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain(kind.key_type, string), _plain(kind.item_type, string))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.large_list(_plain(kind.value_type, string))
    if types.is_temporal(kind):
        return pa.large_string()
    return string if types.is_string(kind) or types.is_large_string(kind) else kind


def _decode(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors=MARK_INVALID)
    if isinstance(value, dict):
        return {_decode(key): _decode(item) for key, item in value.items()}
    return [_decode(item) for item in value] if isinstance(value, list) else value
