"""Reading a supervised fastText model, `.bin` or `.ftz`, without holding its matrices.

The file has its settings, a dictionary, the buckets that pruning kept, and the input and output
matrices. Nothing in it is aligned, and nothing in it is trusted.
"""

import io
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]

# The server has the same limits.
MAX_DIMENSIONS = 4096
MAX_LABELS = 1_000_000
MAX_WORDS = MAX_BUCKETS = 100_000_000
MAX_NGRAM = 32

_MAGIC = struct.pack("<i", 793712314)
_SUPERVISED = 3
_CENTROIDS = 256
_ENTRY_END = struct.Struct("<qb")
_MAX_NAME = 1 << 20
_BLOCK = 1 << 22


class Loss(IntEnum):
    """Numbered as in the stored form. A model of negative sampling predicts as one-vs-all does."""

    SOFTMAX = 0
    HIERARCHICAL = 1
    ONE_VS_ALL = 2


_LOSSES = {1: Loss.HIERARCHICAL, 2: Loss.ONE_VS_ALL, 3: Loss.SOFTMAX, 4: Loss.ONE_VS_ALL}


class ModelError(CurateError):
    """What is wrong with a model, to follow the name of its file."""


def _check(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(f"the model is damaged: {problem}")


def _limit(what: str, count: int, most: int, least: int = 0) -> None:
    _check(count >= least, f"it has {count:,} {what}")
    if count > most:
        raise ModelError(f"the model is too large: it has {count:,} {what}; the limit is {most:,}")


@dataclass(frozen=True)
class _Array:
    """A two-dimensional array in the file."""

    file: io.BufferedReader
    offset: int
    dtype: str
    shape: tuple[int, int]

    def rows(self, numbers: Numbers) -> NDArray[Any]:
        # A mapping that lasted would come to count the whole file as this process's memory.
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            row_size = self.shape[1] * np.dtype(self.dtype).itemsize
            return np.ndarray((self.shape[0], row_size), "u1", mapped, self.offset)[numbers].view(
                self.dtype
            )


@dataclass(frozen=True)
class _Quantized:
    """Each row is cut into parts, and a byte names each part's centroid."""

    codes: _Array
    centroids: list[Floats]
    norms: "_Quantized | None" = None

    def rows(self, numbers: Numbers) -> Floats:
        codes = self.codes.rows(numbers)
        rows = np.hstack([part[codes[:, n]] for n, part in enumerate(self.centroids)])
        return rows if self.norms is None else rows * self.norms.rows(numbers)


Matrix = _Array | _Quantized


class _Reader:
    def __init__(self, file: io.BufferedReader) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)

    def truncated(self, what: str) -> ModelError:
        return ModelError(f"the model is truncated: it ends in its {what}, at {self.size:,} bytes")

    def skip(self, size: int, what: str) -> int:
        """Move past `size` bytes, and return where they start."""
        start = self.file.tell()
        if start + size > self.size:
            raise self.truncated(what)
        self.file.seek(start + size)
        return start

    def numbers(self, layout: str, what: str) -> tuple[Any, ...]:
        data = self.file.read(struct.calcsize(layout))
        if len(data) < struct.calcsize(layout):
            raise self.truncated(what)
        return struct.unpack(layout, data)

    def flag(self, what: str) -> bool:
        (flag,) = self.numbers("B", what)
        _check(flag <= 1, f"its {what} is neither plain nor quantized")
        return bool(flag)

    def array(self, dtype: str, rows: int, columns: int, what: str) -> _Array:
        start = self.skip(rows * columns * np.dtype(dtype).itemsize, what)
        return _Array(self.file, start, dtype, (rows, columns))

    def entries(self, count: int) -> Iterator[tuple[bytes, int, int]]:
        """Yield each name in the dictionary, with how often it was seen and its kind."""
        data, place = b"", 0
        for _ in range(count):
            while (end := data.find(0, place)) < 0 or end + _ENTRY_END.size >= len(data):
                _check(len(data) - place <= _MAX_NAME, "a word in it is longer than 1 MB")
                if not (more := self.file.read(_BLOCK)):
                    raise self.truncated("dictionary")
                data, place = data[place:] + more, 0
            seen, kind = _ENTRY_END.unpack_from(data, end + 1)
            yield data[place:end], seen, kind
            place = end + 1 + _ENTRY_END.size
        self.file.seek(place - len(data), io.SEEK_CUR)

    def centroids(self, columns: int, what: str) -> list[Floats]:
        """Read a codebook. All parts have one width, but the last has what is left."""
        total, parts, width, last = self.numbers("<4i", what)
        _check(
            total == columns == (parts - 1) * width + last and parts >= 1 and 1 <= last <= width,
            f"the parts of its {what} do not add up to a row",
        )
        book = self.array("<f4", columns, _CENTROIDS, what).rows(np.arange(columns))
        return [book[n : n + width].reshape(_CENTROIDS, -1) for n in range(0, columns, width)]

    def matrix(self, quantized: bool, rows: int, columns: int, what: str) -> Matrix:
        has_norms = quantized and self.flag(what)
        found = self.numbers("<2q", what)
        _check(
            found == (rows, columns),
            f"its {what} is {found[0]:,} by {found[1]:,}, not {rows:,} by {columns:,}",
        )
        if not quantized:
            return self.array("<f4", rows, columns, what)
        (size,) = self.numbers("<I", what)
        start = self.skip(size, what)
        centroids = self.centroids(columns, what)
        _check(size == rows * len(centroids), f"its {what} has the wrong number of codes")
        codes = _Array(self.file, start, "u1", (rows, len(centroids)))
        if not has_norms:
            return _Quantized(codes, centroids)
        norms = _Quantized(self.array("u1", rows, 1, what), self.centroids(1, what))
        return _Quantized(codes, centroids, norms)


class Model:
    """A model whose sizes have all been checked. Its file must stay open."""

    def __init__(self, file: io.BufferedReader) -> None:
        if not file.seekable():
            raise ModelError("a model is read out of order, so it cannot come from a pipe")
        self._reader = reader = _Reader(file)
        self._read_settings()
        pruned = self._read_dictionary()
        self._read_kept_buckets(pruned)

        quantized = reader.flag("input matrix")
        rows = self.words + (self.buckets if pruned < 0 else pruned)
        self.input = reader.matrix(quantized, rows, self.dimensions, "input matrix")
        quantized &= reader.flag("output matrix")
        self.output = reader.matrix(
            quantized, len(self.label_counts), self.dimensions, "output matrix"
        )
        _check(file.tell() == reader.size, f"{reader.size - file.tell():,} bytes follow its end")

    def names(self) -> Iterator[bytes]:
        """Yield the words, and then the labels."""
        self._reader.file.seek(self._dictionary_start)
        for name, _, _ in self._reader.entries(self.words + len(self.label_counts)):
            yield name

    def _read_settings(self) -> None:
        if (start := self._reader.file.read(len(_MAGIC))) != _MAGIC:
            start += self._reader.file.read(20)
            found = f"it starts with {repr(start)[1:]}" if start else "it is empty"
            raise ModelError(f"this is not an uncompressed fastText model, .bin or .ftz: {found}")
        (version,) = self._reader.numbers("<i", "settings")
        if version not in (11, 12):
            raise ModelError(f"the model has fastText's format {version}, not 11 or 12")
        dimensions, max_words, loss, kind, buckets, min_chars, max_chars = self._reader.numbers(
            "<i16x6i12x", "settings"
        )
        if kind != _SUPERVISED:
            raise ModelError("the model is unsupervised: it has word vectors, and no labels")
        _check(loss in _LOSSES, f"its loss has the unknown number {loss}")
        self.loss = _LOSSES[loss]
        self.dimensions: int = dimensions
        self.buckets: int = buckets
        self.max_words: int = max(max_words, 1)
        self.min_chars: int = max(min_chars, 1)
        # Classifiers of format 11 were trained without character n-grams, whatever they say.
        self.max_chars: int = max_chars if version > 11 else 0
        _limit("dimensions", dimensions, MAX_DIMENSIONS, least=1)
        _limit("buckets", buckets, MAX_BUCKETS)
        _limit("words in an n-gram", self.max_words, MAX_NGRAM)
        _limit("characters in an n-gram", self.max_chars, MAX_NGRAM)
        _check(min_chars >= 0 or not self.max_chars, f"its n-grams have {min_chars} characters")
        _check(buckets or (self.max_words, self.max_chars) == (1, 0), "it has no buckets")

    def _read_dictionary(self) -> int:
        """Return the number of buckets that pruning kept, which is -1 without pruning."""
        size, words, labels, pruned = self._reader.numbers("<3i8xq", "dictionary")
        _limit("words", words, MAX_WORDS)
        if labels == 0:
            raise ModelError("the model has no labels")
        _limit("labels", labels, MAX_LABELS)
        _check(size == words + labels and pruned <= self.buckets, "its sizes contradict each other")
        self.words: int = words
        self._dictionary_start = self._reader.file.tell()
        self.names_size = 0
        self.label_counts: list[int] = []
        for number, (name, count, kind) in enumerate(self._reader.entries(size)):
            self.names_size += len(name) + 1
            _check(kind == (number >= words), "its words and labels are out of order")
            if kind:
                if name.decode(errors="ignore").encode() != name:
                    raise ModelError(f"the label {repr(name)[1:]} is not UTF-8")
                self.label_counts.append(count)
        _limit("bytes of words", self.names_size, 2**32 - 1)
        return int(pruned)

    def _read_kept_buckets(self, pruned: int) -> None:
        self.kept: tuple[Numbers, Numbers] | None = None
        """The buckets that have a row, in rising order, and those rows. None if all have one."""
        if pruned < 0:
            return
        pairs = self._reader.array("<i4", pruned, 2, "list of buckets").rows(np.arange(pruned))
        buckets, rows = pairs[np.argsort(pairs[:, 0])].astype(np.int64).T
        _check(
            np.all(np.diff(buckets, prepend=-1, append=self.buckets) > 0)
            and np.all((rows >= 0) & (rows < pruned)),
            "its list of buckets is out of range",
        )
        self.kept = buckets, rows + self.words
