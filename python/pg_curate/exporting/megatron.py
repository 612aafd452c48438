"""Writes token ids as Megatron's indexed dataset, with the key of each sequence beside them."""

import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.exporting.sequences import SPANS, Document, Sequencer
from pg_curate.files.writers import Rows

_TYPE_CODES = {"uint8": 1, "int32": 4, "float32": 7, "uint16": 8}
_LARGEST_UINT16_VOCABULARY = 65_499
_INDEX_ROWS = 1 << 16


class Megatron:
    def __init__(self, sequencer: Sequencer, query: Query, options: ExportOptions) -> None:
        self._sequencer = sequencer
        is_small = sequencer.tokenizer.vocabulary <= _LARGEST_UINT16_VOCABULARY
        self._type = "uint16" if is_small else "int32"
        self._fields = {"id": query.place(query.id_column)} | {
            name: query.place(name)
            for name in ("text_hash", "facts", "masked_spans", "weighted_spans", "weights")
            if name in query.kinds
        }
        self._asked_for_mask = options.loss_mask
        self._beside: dict[str, str] = {}
        """The further data sets, with a value for each token, and the type of each."""
        if options.loss_mask or query.chats:
            self._beside["_loss_mask"] = "uint8"
        if options.loss_mask and "weighted_spans" in query.kinds:
            self._beside["_loss_weights"] = "float32"
        self.endings = [".bin", ".idx", ".keys.jsonl"]
        self.endings += [name + end for name in self._beside for end in (".bin", ".idx")]

    def write(self, files: list[Path], rows: Rows, tally: Counter[str]) -> None:
        encode, position = msgspec.json.Encoder().encode_lines, 0
        with ExitStack() as stack:
            ids = stack.enter_context(_indexed(files[0], files[1], self._type))
            keys = stack.enter_context(files[2].open("wb"))
            beside = {
                kind: stack.enter_context(_indexed(data, index, kind))
                for kind, data, index in zip(
                    self._beside.values(), files[3::2], files[4::2], strict=True
                )
            }
            for batch in self._sequencer.documents(rows, tally):
                lines = []
                for document in batch:
                    tokens = len(document.ids)
                    lines.append(self._key(document) | {"start": position, "tokens": tokens})
                    position += tokens
                keys.write(encode(lines))
                ids.add([document.ids for document in batch])
                for kind, values in beside.items():
                    weights = [
                        np.ones(len(d.ids)) if d.weights is None else d.weights for d in batch
                    ]
                    values.add([each > 0 for each in weights] if kind == "uint8" else weights)

    def _key(self, document: Document) -> dict[str, Any]:
        key = {name: document.row[place] for name, place in self._fields.items()}
        if document.weights is not None and not self._asked_for_mask:
            for column in filter(key.get, SPANS):
                raise CurateError(
                    f"id {key['id']} has {SPANS[column]} spans, which Megatron would ignore; "
                    "--loss-mask writes them beside the tokens, for a job that reads them"
                )
        return key

    def finish(self, tally: Counter[str]) -> dict[str, Any]:
        if tally["chats"] and not self._asked_for_mask:
            note(
                "Megatron trains on every turn of a chat, unless your job reads the files of "
                "the loss mask, which mark the assistant's tokens"
            )
        masked = tally["masked"] if self._beside else None
        return self._sequencer.finish(tally, self._type) | {"masked_tokens": masked}


class _Sequences:
    """Appends to a .bin file. The lengths wait in a second file, since .idx starts with a count."""

    def __init__(self, data: BinaryIO, lengths: Any, kind: str) -> None:
        self._data, self._lengths = data, lengths
        self._code, self._type = _TYPE_CODES[kind], np.dtype(kind).newbyteorder("<")

    def add(self, sequences: list[NDArray[Any]]) -> None:
        self._data.write(np.concatenate(sequences, dtype=self._type, casting="unsafe").data)
        self._lengths.write(np.array(list(map(len, sequences)), "<i4").data)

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
