"""A list on disk that DataLoader workers can read at once."""

import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterable
from multiprocessing.reduction import DupFd
from typing import Any, Generic, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


class Spool(Generic[T]):
    """Items in a temporary file, at eight bytes of memory each.

    The file has no name, so not even a killed job leaves it behind.
    """

    def __init__(self, items: Iterable[T]) -> None:
        self._ends = array("q", [0])
        with tempfile.TemporaryFile() as file:
            for item in items:
                self._ends.append(self._ends[-1] + file.write(pickle.dumps(item)))
            self._adopt(os.dup(file.fileno()))

    def _adopt(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self._ends)

    def __getitem__(self, index: SupportsIndex) -> T:
        place = range(len(self))[index]
        start, end = self._ends[place], self._ends[place + 1]
        # pread has no file position for forked workers to share.
        item: T = pickle.loads(os.pread(self._descriptor, end - start, start))
        return item

    def __getstate__(self) -> tuple[Any, Any]:
        return self._ends, DupFd(self._descriptor)

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        self._ends = state[0]
        self._adopt(state[1].detach())
