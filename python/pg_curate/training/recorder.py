"""Taking losses from the device and passing them on, without holding up training."""

import atexit
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from torch import Tensor

from pg_curate.errors import CurateError

if TYPE_CHECKING:
    from pg_curate.training.batch import Batch

_log = logging.getLogger("pg_curate")

# The values of a loss table's columns, with the span as a pair and the hash as 16 bytes.
Loss = tuple[str, int, Any, Any, float, Any, Any, bool | None]

_SEND_SECONDS = 1.0
# Training waits for a slow destination only when this many losses are in memory.
_BACKLOG = 100_000
# How many of a step's latest losses are remembered, at the least, to leave out their repeats.
_REMEMBERED = 50_000


class Recorder(ABC):
    """Checks losses, and hands them to `_store` on a thread of its own."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._thread = ThreadPoolExecutor(1, "pg_curate losses")
        self._sending: Future[None] | None = None
        self._pending: list[tuple[int, list[Any]]] = []
        self._backlog = 0
        self._send_at = 0.0
        self._step: int | None = None
        self._seen: set[Any] = set()
        self._seen_before: set[Any] = set()
        self._refused: list[str] = []
        self._refusals = 0
        self._closed = False
        atexit.register(self.close)

    @abstractmethod
    def _store(self, losses: list[Loss]) -> None: ...

    def record(self, step: int, batch: "Batch", token_losses: Tensor) -> None:
        """Write the summed loss of each row or fact in a batch."""
        sums, correct = batch.sums(token_losses), batch.correct()
        self.write(step, batch.ids, sums, batch.tokens, batch.text_hashes, batch.spans, correct)

    def write(
        self,
        step: int,
        ids: Any,
        losses: Any,
        tokens: Any = None,
        text_hashes: Sequence[bytes | UUID | str | None] | None = None,
        spans: Any = None,
        correct: Any = None,
    ) -> None:
        """Write the summed losses of `ids`. Each column is a list, an array or a tensor.

        `correct` says whether all of a fact's or an answer's tokens were the first choice. A whole
        row has None or -1 there.

        A row or span that comes again within a step is written once, unless very many others
        came between. Whatever reads losses counts it once.
        """
        if self._closed:
            raise CurateError("the loss writer is closed")
        if getattr(losses, "ndim", int(hasattr(losses, "__len__"))) != 1:
            raise CurateError("expected one summed loss for each id, not a mean or token losses")
        columns = list(map(_snapshot, (ids, spans, losses, tokens, text_hashes, correct)))
        if any(column is not None and len(column) != len(ids) for column in columns):
            raise CurateError(f"each column needs one value for each of the {len(ids)} ids")
        self._pending.append((int(step), columns))
        self._backlog += len(ids)
        idle = self._sending is None or self._sending.done()
        if self._backlog >= _BACKLOG or (idle and time.monotonic() >= self._send_at):
            self._wait()
            self._sending = self._thread.submit(self._send, self._take())

    def flush(self) -> None:
        """Return when every loss so far is stored."""
        try:
            self._wait()
        finally:
            # On this thread, because the other one is gone when Python exits.
            self._send(self._take())
        if self._refused:
            refused, others = ", ".join(self._refused), self._refusals - len(self._refused)
            self._refused, self._refusals = [], 0
            more = f" and {others} more" if others else ""
            raise CurateError(f"a loss must be finite and not negative; refused {refused}{more}")

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        try:
            self.flush()
        finally:
            self._thread.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self) -> None:
        if self._sending is not None:
            # Wait before letting go, so that after an interrupt `close` waits too.
            self._sending.exception()
            sent, self._sending = self._sending, None
            sent.result()

    def _take(self) -> list[tuple[int, list[Any]]]:
        pending, self._pending, self._backlog = self._pending, [], 0
        self._send_at = time.monotonic() + _SEND_SECONDS
        return pending

    def _losses(self, step: int, columns: list[Any]) -> Iterator[Loss]:
        if step != self._step:
            self._step, self._seen, self._seen_before = step, set(), set()
        # Tensors leave their device here, where waiting for it does not stall training.
        values = (repeat(None) if column is None else _to_list(column) for column in columns)
        for key, span, loss, tokens, text_hash, right in zip(*values, strict=False):
            record = (key, *span) if span else key
            if not 0 <= loss < math.inf:
                self._refuse(f"{loss} for id {key} at step {step}")
            elif record not in self._seen and record not in self._seen_before:
                if len(self._seen) >= _REMEMBERED:
                    self._seen, self._seen_before = set(), self._seen
                self._seen.add(record)
                if text_hash is not None and not isinstance(text_hash, bytes):
                    text_hash = UUID(str(text_hash)).bytes
                correct = None if right is None or right < 0 else bool(right)
                yield self.run, step, key, span, loss, tokens, text_hash, correct

    def _refuse(self, loss: str) -> None:
        self._refusals += 1
        if self._refusals == 1:
            _log.warning("refused the loss %s", loss)
        if self._refusals <= 3:
            self._refused.append(loss)

    def _send(self, pending: list[tuple[int, list[Any]]]) -> None:
        if losses := [loss for step, columns in pending for loss in self._losses(step, columns)]:
            self._store(losses)


def _snapshot(column: Any) -> Any:
    """Copy a column, since the caller may reuse its buffer before it is sent."""
    if isinstance(column, Tensor):
        return column.detach().clone()
    return None if column is None else _to_list(column)


def _to_list(column: Any) -> list[Any]:
    return column.tolist() if hasattr(column, "tolist") else list(column)
