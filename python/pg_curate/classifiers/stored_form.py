"""A model as the server stores it. src/operations/classify/model.h defines the form."""

import itertools
import struct
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pg_curate.classifiers.fasttext_file import Floats, Loss, Matrix, Model, ModelError, Numbers

Doubles = NDArray[np.float64]

MAGIC = b"pgcc"
_VERSION = 1
_ALIGNMENT = 64
_MAX_SIZE = 16 << 30
_BLOCK_VALUES = 1 << 17
# Well short of what a float can hold, so that the sum of a text's rows stays finite.
_MAX_WEIGHT = 1e12


class StoredForm:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.labels = len(model.label_counts)
        self._logits = self.labels - (model.loss != Loss.ONE_VS_ALL)
        self._folded = self._logits <= model.dimensions
        self._width = 1 if self._logits <= 1 else _round_up(min(self._logits, model.dimensions), 4)
        self._kept = model.buckets if model.kept is None else len(model.kept[0])
        self._pruned = self._kept < model.buckets
        sections = [
            model.names_size,
            4 * self._kept * self._pruned,
            8 * self._logits * (model.loss == Loss.HIERARCHICAL),
            4 * self._width * self._logits * (not self._folded),
            4 * self._width * (model.words + self._kept),
        ]
        self.size = sum(_round_up(size, _ALIGNMENT) for size in sections)
        if self.size > _MAX_SIZE:
            raise ModelError(
                f"the model is too large: it would take {self.size / 2**30:,.1f} GB; "
                f"the limit is {_MAX_SIZE >> 30} GB"
            )

    def header(self, digest: bytes) -> bytes:
        """Return chunk 0, given the SHA-256 of the body."""
        model = self._model
        sizes = (model.dimensions, self.labels, model.words, model.buckets, self._kept)
        ngrams = (model.min_chars, model.max_chars, model.max_words)
        numbers = struct.pack("<11I", _VERSION, model.loss, *sizes, *ngrams, model.names_size)
        return MAGIC + numbers + digest

    def body(self) -> Iterator[bytes]:
        """Yield the body in pieces."""
        model = self._model
        yield from _padded(self._names())
        if model.kept is not None and self._pruned:
            yield from _padded([model.kept[0].astype("<u4").tobytes()])
        if model.loss == Loss.HIERARCHICAL:
            yield from _padded([np.array(_huffman_tree(model.label_counts), "<u4").tobytes()])
        inputs = (_checked_rows(model.input, numbers) for numbers in self._input_numbers())
        if not self._folded:
            yield from _padded(map(self._stored_rows, self._output()))
            yield from _padded(map(self._stored_rows, inputs))
        else:
            fold = _Folding(np.vstack([np.empty((0, model.dimensions)), *self._output()]))
            yield from _padded(self._stored_rows(fold(rows)) for rows in inputs)

    def _names(self) -> Iterator[bytes]:
        names = self._model.names()
        while some := list(itertools.islice(names, 10_000)):
            yield b"\0".join(some) + b"\0"

    def _blocks(self, count: int) -> Iterator[Numbers]:
        step = _BLOCK_VALUES // self._model.dimensions
        return (np.arange(start, min(start + step, count)) for start in range(0, count, step))

    def _input_numbers(self) -> Iterator[Numbers]:
        model = self._model
        if model.kept is None:
            yield from self._blocks(model.words + model.buckets)
        else:
            yield from self._blocks(model.words)
            yield from (model.kept[1][numbers] for numbers in self._blocks(self._kept))

    def _output(self) -> Iterator[Doubles]:
        """Yield a row for each logit, in blocks."""
        last = _checked_rows(self._model.output, np.array([self.labels - 1]))
        for numbers in self._blocks(self._logits):
            rows = _checked_rows(self._model.output, numbers).astype(np.float64)
            yield rows - last if self._model.loss == Loss.SOFTMAX else rows

    def _stored_rows(self, rows: Floats | Doubles) -> bytes:
        stored = np.zeros((len(rows), self._width), "<f4")
        # Adding to zero turns -0.0 into 0.0, since libraries differ in which they give.
        stored[:, : rows.shape[1]] += rows
        return stored.tobytes()


def _round_up(number: int, step: int) -> int:
    return number + -number % step


def _padded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        yield piece
    yield bytes(-size % _ALIGNMENT)


def _checked_rows(matrix: Matrix, numbers: Numbers) -> Floats:
    with np.errstate(all="ignore"):
        rows: Floats = matrix.rows(numbers)
        if not np.abs(rows).max() <= _MAX_WEIGHT:
            raise ModelError(
                "the model is damaged, or its training diverged: a weight is NaN or huge"
            )
    return rows


def _huffman_tree(counts: list[int]) -> list[int]:
    """Return each inner node's two children, as fastText chooses them.

    Labels come commonest first. An inner node is taken before a label of the same count.
    """
    counts = list(counts)
    children: list[int] = []
    label, inner = len(counts) - 1, len(counts)
    for _ in range(len(counts) - 1):
        for _ in range(2):
            if label >= 0 and (inner == len(counts) or counts[label] < counts[inner]):
                children.append(label)
                label -= 1
            else:
                children.append(inner)
                inner += 1
        counts.append(counts[children[-2]] + counts[children[-1]])
    return children


class _Folding:
    """Multiplies rows by the output matrix, with the same result on every processor.

    Libraries differ in the order in which they add. So both sides are rounded to so few bits that
    every product and sum is exact. The output matrix is split in two such parts, to lose nothing.
    """

    _ROW_BITS = 26

    def __init__(self, output: Doubles) -> None:
        bits = 53 - self._ROW_BITS - output.shape[1].bit_length()
        high = self._rounded(output, bits)
        self._parts = np.vstack([high, self._rounded(output - high, bits)]).T

    def __call__(self, rows: Floats) -> Doubles:
        high, low = np.hsplit(self._rounded(rows, self._ROW_BITS) @ self._parts, 2)
        return np.asarray(high + low)

    @staticmethod
    def _rounded(rows: Floats | Doubles, bits: int) -> Doubles:
        """Round each row to `bits` bits, counted from its largest value."""
        exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1]
        unit = np.ldexp(1.0, exponents - bits)
        return np.asarray(np.rint(rows / unit) * unit)
