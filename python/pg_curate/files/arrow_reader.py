"""Parquet and Arrow files, a batch at a time, as the values that JSON has."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pg_curate.files.records import Bad, Entries
from pg_curate.files.streams import MARK_INVALID

# The server runs out of rows while a large batch is decoded.
_BATCH_BYTES = 1 << 19
_BATCH_ROWS = 1024
_BINARY = {
    "string": pa.binary(),
    "large_string": pa.large_binary(),
    "string_view": pa.binary_view(),
}


def read_parquet(stream: Any) -> Entries:
    return _records(_parquet_batches(stream), "Parquet")


def read_arrow(stream: Any, head: bytes) -> Entries:
    return _records(_arrow_batches(stream, head), "Arrow")


def _rows_at_once(rows: int, size: int) -> int:
    return min(max(rows * _BATCH_BYTES // (size + 1), 1), _BATCH_ROWS)


def _slices(batch: Any) -> Iterator[Any]:
    rows = _rows_at_once(batch.num_rows, sum(_size(column, True) for column in batch.columns))
    return (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))


def _size(column: Any, decoded: bool) -> int:
    """Count a column's bytes. Once `decoded`, each row may be its dictionary's longest value."""
    if "dictionary<" not in str(column.type):
        return int(column.get_total_buffer_size())
    if pa.types.is_struct(column.type):
        return sum(_size(field, decoded) for field in column.flatten())
    if not pa.types.is_dictionary(column.type):
        return _size(column.values, decoded) if hasattr(column, "values") else 0
    if not (decoded and _is_text(column.type.value_type)):
        return 8 * len(column)
    lengths = pc.binary_length(column.dictionary.cast(pa.large_binary()))
    return len(column) * int(pc.max(lengths).as_py() or 0)


def _parquet_batches(stream: Any) -> Iterator[Any]:
    # Without a buffer size, Arrow reads a row group's whole column at once.
    file = pq.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=True
    )
    rows = 1
    for group in range(file.num_row_groups):
        size = file.metadata.row_group(group)
        most = _rows_at_once(size.num_rows, size.total_byte_size)
        for batch in file.iter_batches(min(rows, most), [group], use_threads=False):
            # The stored size says little of rows that repeat, so each batch sizes the next.
            held = sum(_size(column, False) for column in batch.columns)
            rows = min(8 * rows, _rows_at_once(batch.num_rows, held))
            file.reader.set_batch_size(min(rows, most))
            yield from _slices(batch)


def _arrow_batches(stream: Any, head: bytes) -> Iterator[Any]:
    if head.startswith(b"ARROW1"):
        file = pa.ipc.open_file(stream)
        batches = map(file.get_batch, range(file.num_record_batches))
    else:
        batches = pa.ipc.open_stream(stream)
    for batch in batches:
        # Arrow trusts a file's offsets, and would crash on damaged ones. Bad UTF-8 is repaired.
        batch.validate()
        for column in batch.columns:
            _as_binary(column).validate(full=True)
        yield from _slices(batch)


def _as_binary(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _as_binary(column.dictionary))
    return column.view(_BINARY[str(column.type)]) if str(column.type) in _BINARY else column


def _is_text(kind: Any) -> bool:
    return str(kind) in _BINARY or kind in _BINARY.values()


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
    try:
        values = _as_list(column, pa.large_string())
    except (UnicodeDecodeError, pa.ArrowInvalid):
        values = [_decode(value) for value in _as_list(column, pa.large_binary())]
    has_json = "arrow.json" in str(column.type)
    return [_parsed(value, column.type) for value in values] if has_json else values


def _parsed(value: Any, kind: Any) -> Any:
    """Read the JSON in a value, at whatever depth its type has some."""
    if value is None:
        return None
    if isinstance(kind, pa.JsonType):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    elif pa.types.is_struct(kind):
        return {field.name: _parsed(value[field.name], field.type) for field in kind}
    elif pa.types.is_map(kind):
        return {key: _parsed(item, kind.item_type) for key, item in value.items()}
    elif _is_list(kind):
        return [_parsed(item, kind.value_type) for item in value]
    return value


def _as_list(column: Any, string: Any) -> list[Any]:
    if "_view" in str(column.type):
        # Arrow cannot look values up in a dictionary of views.
        column = column.cast(_plain(column.type, string, coded=True))
    # Asking for dictionaries slows every column, so only those with a map ask.
    maps = "lossy" if "map<" in str(column.type) else None
    return list(column.cast(_plain(column.type, string)).to_pylist(maps_as_pydicts=maps))


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _plain(kind: Any, string: Any, coded: bool = False) -> Any:
    """Return `kind` with times as text, since Python's lack nanoseconds, and text as `string`."""
    types, inner = pa.types, partial(_plain, string=string, coded=coded)
    if types.is_dictionary(kind):
        values = inner(kind.value_type)
        return pa.dictionary(kind.index_type, values) if coded else values
    if types.is_struct(kind):
        return pa.struct([field.with_type(inner(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if _is_list(kind):
        return pa.large_list(inner(kind.value_type))
    if types.is_temporal(kind):
        return pa.large_string()
    return string if isinstance(kind, pa.JsonType) or str(kind) in _BINARY else kind


def _decode(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors=MARK_INVALID)
    if isinstance(value, dict):
        return {_decode(key): _decode(item) for key, item in value.items()}
    return [_decode(item) for item in value] if isinstance(value, list) else value
