"""Writes token ids as Megatron's indexed dataset, with the key of each sequence beside them."""

import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.files.writers import Rows
from pg_curate.tokens.tokenizer import Tokenizer, batched

_TYPE_CODES = {"uint8": 1, "int32": 4, "uint16": 8}
_LARGEST_UINT16_VOCABULARY = 65_499
_INDEX_ROWS = 1 << 16


class Megatron:
    columns: tuple[str, ...] | None = ("masked_spans",)

    def __init__(self, name: str, options: ExportOptions) -> None:
        tokenizer = self._tokenizer = Tokenizer(name, options.split_special_tokens)
        end_token = options.end_token or tokenizer.token_of(tokenizer.require_end())
        self._start = [tokenizer.id_of(options.start_token)] if options.start_token else []
        self._end = tokenizer.id_of(end_token)
        vocabulary = tokenizer.vocabulary
        self._type = "uint16" if vocabulary <= _LARGEST_UINT16_VOCABULARY else "int32"
        self._loss_mask = options.loss_mask
        self.endings = [".bin", ".idx", ".keys.jsonl"]
        if options.loss_mask:
            self.endings += ["_loss_mask.bin", "_loss_mask.idx"]
        self._description = {
            "name": name,
            "sha256": tokenizer.sha256,
            "vocabulary": vocabulary,
            "dtype": self._type,
            "start_token": options.start_token,
            "end_token": end_token,
            "end_token_id": self._end,
            "split_special_tokens": options.split_special_tokens,
        }
        self._tokens = self._masked_tokens = self._ended_early = 0

    def write(self, files: list[Path], query: Query, rows: Rows) -> int:
        query.relation.require_text(query.text_column)
        text = query.place(query.text_column)
        fields = {"id": query.place(query.id_column)} | {
            name: query.place(name)
            for name in ("text_hash", "facts", "masked_spans")
            if name in query.kinds
        }
        encode, position = msgspec.json.Encoder().encode, 0
        with ExitStack() as stack:
            ids = stack.enter_context(_indexed(files[0], files[1], self._type))
            keys = stack.enter_context(files[2].open("wb"))
            if self._loss_mask:
                masks = stack.enter_context(_indexed(files[3], files[4], "uint8"))
            for batch in batched(rows, lambda row: len(row[text] or "")):
                found = self._tokenizer.encode([row[text] or "" for row in batch], self._loss_mask)
                for row, encoding in zip(batch, found, strict=True):
                    key = {name: row[place] for name, place in fields.items()}
                    if self._loss_mask:
                        masks.add(self._mask(encoding.offsets, key.get("masked_spans") or []))
                    elif key.get("masked_spans"):
                        raise CurateError(
                            f"id {key['id']} has masked spans, and Megatron would train on them; "
                            "--loss-mask writes them beside the tokens, for a job that reads them"
                        )
                    body = encoding.ids
                    self._ended_early += self._end in body
                    tokens = ids.add([*self._start, *body, self._end])
                    keys.write(encode(key | {"start": position, "tokens": tokens}) + b"\n")
                    position += tokens
        self._tokens += position
        return position

    def _mask(self, offsets: Any, spans: list[list[int]]) -> NDArray[np.uint8]:
        """Return 0 for each token that overlaps a span, and 1 for the others."""
        starts, ends = np.array(offsets, dtype=np.int64).reshape(-1, 2).T
        mask = np.ones(len(self._start) + len(offsets) + 1, dtype=np.uint8)
        body = mask[len(self._start) : -1]
        for start, end in spans:
            body[ends.searchsorted(start, "right") : starts.searchsorted(end)] = 0
        self._masked_tokens += len(mask) - int(mask.sum())
        return mask

    def finish(self) -> dict[str, Any]:
        if self._ended_early:
            note(
                f"{self._description['end_token']} is also inside the text of "
                f"{counted(self._ended_early, 'row')}; --split-special-tokens takes it for text"
            )
        return {
            "tokens": self._tokens,
            "masked_tokens": self._masked_tokens if self._loss_mask else None,
            "tokenizer": self._description,
        }


class _Sequences:
    """Appends to a .bin file. The lengths wait in a second file, since .idx starts with a count."""

    def __init__(self, data: BinaryIO, lengths: Any, kind: str) -> None:
        self._data, self._lengths = data, lengths
        self._code, self._type = _TYPE_CODES[kind], np.dtype(kind).newbyteorder("<")

    def add(self, values: Sequence[int] | NDArray[np.uint8]) -> int:
        self._data.write(np.asarray(values, dtype=self._type).tobytes())
        self._lengths.write(struct.pack("<i", len(values)))
        return len(values)

    def write_index(self, index: BinaryIO) -> None:
        count = self._lengths.tell() // 4
        index.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, self._code, count, count + 1))
        self._lengths.seek(0)
        shutil.copyfileobj(self._lengths, index)

        self._lengths.seek(0)
        offset = 0
        while lengths := self._lengths.read(4 * _INDEX_ROWS):
            sizes = np.frombuffer(lengths, "<i4").astype(np.int64) * self._type.itemsize
            index.write((offset + sizes.cumsum() - sizes).astype("<i8").tobytes())
            offset += int(sizes.sum())

        # Where each document starts: here, each is one sequence.
        for first in range(0, count + 1, _INDEX_ROWS):
            index.write(
                np.arange(first, min(first + _INDEX_ROWS, count + 1), dtype="<i8").tobytes()
            )


@contextmanager
def _indexed(data: Path, index: Path, kind: str) -> Iterator[_Sequences]:
    with data.open("wb") as stream, tempfile.TemporaryFile(dir=data.parent) as lengths:
        sequences = _Sequences(stream, lengths, kind)
        yield sequences
        with index.open("wb") as file:
            sequences.write_index(file)
