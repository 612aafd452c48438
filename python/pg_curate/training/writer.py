"""Recording losses without holding up training."""

import atexit
import logging
import math
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import psycopg
from torch import Tensor

from pg_curate.errors import CurateError, describe
from pg_curate.loss_table import Start
from pg_curate.training import identity, ranks
from pg_curate.training.sinks import Loss, LossFile, LossTable
from pg_curate.training.sources import Name, is_file

if TYPE_CHECKING:
    from pg_curate.training.batch import Batch

_log = logging.getLogger("pg_curate")

_SEND_SECONDS = 1.0
_RETRY_SECONDS = 30.0
# Training waits for a slow destination only when this many losses are in memory.
_BACKLOG = 100_000
# How many of a step's latest losses are remembered, at the least, to leave out their repeats.
_REMEMBERED = 50_000


class LossWriter:
    """Streams summed losses to a loss table or a file, from a thread of its own.

    Each rank makes its own writer, and a file's name then gains the rank. Losses that the database
    does not take go to a file in `fallback_dir`, and a warning says how to load them. A loss that
    is NaN, infinite or negative is left out, and the next `flush` or `close` raises with its id.
    """

    def __init__(
        self, losses: Name, run: str, *, dsn: str | None = None, fallback_dir: Name = "."
    ) -> None:
        self.run = run
        self._sink = (
            LossFile(_own(Path(losses))) if is_file(losses) else LossTable(dsn, str(losses))
        )
        stem = re.sub(r"[^\w-]+", "_", f"{losses}-{run}")[-60:]
        self._fallback_path = _own(Path(fallback_dir).absolute() / f"unsent-{stem}.jsonl")
        self._fallback: LossFile | None = None
        self._thread = ThreadPoolExecutor(1, "pg_curate losses")
        self._sending: Future[None] | None = None
        self._pending: list[tuple[int, list[Any]]] = []
        self._backlog = 0
        self._send_at = self._retry_at = 0.0
        self._step: int | None = None
        self._seen: set[Any] = set()
        self._seen_before: set[Any] = set()
        self._refused: list[str] = []
        self._refusals = 0
        self._closed = False
        atexit.register(self.close)

    def begin(self, model: Any, tokenizer: Any, step: int | None = None, **options: Any) -> int:
        """Record the model and tokenizer that the coming losses are from, and return their step.

        That is `step`, or else the one after the run's last. `options` are stored with them, as
        JSON. With several ranks, all must call this together, before any of them writes.
        """
        unused = max(ranks.gather(self.next_step()))
        first = unused if step is None else step
        if ranks.rank() == 0:
            self._add_start(identity.start(self.run, first, model, tokenizer, options), unused)
        ranks.gather(None)
        return first

    def _add_start(self, start: Start, unused: int) -> None:
        try:
            # A start whose losses were deleted, or never came, binds no later one.
            earlier = [each for each in self._sink.starts(self.run) if each.first_step < unused]
            for each in earlier:
                clash = each.first_step == start.first_step and not identity.same(each, start)
                if clash and self._sink.has_step(self.run, start.first_step):
                    raise CurateError(
                        f'step {start.first_step} of run "{self.run}" has the losses of another '
                        f"model or tokenizer ({each.model}); choose another step or run"
                    )
            if earlier and earlier[-1].tokenizer_hash != start.tokenizer_hash:
                _log.warning(
                    'the earlier losses of run "%s" are from another tokenizer (%s)',
                    self.run,
                    earlier[-1].tokenizer,
                )
            self._sink.add_start(start, unused)
        except psycopg.errors.InsufficientPrivilege as error:
            _log.warning("cannot record the model of the run: %s", describe(error))

    def record(self, step: int, batch: "Batch", token_losses: Tensor) -> None:
        """Write the summed loss of each row or fact in a batch."""
        sums = batch.sums(token_losses)
        self.write(step, batch.ids, sums, batch.tokens, batch.text_hashes, batch.spans)

    def write(
        self,
        step: int,
        ids: Any,
        losses: Any,
        tokens: Any = None,
        text_hashes: Sequence[bytes | UUID | str | None] | None = None,
        spans: Any = None,
    ) -> None:
        """Write the summed losses of `ids`. Each column is a list, an array or a tensor.

        A row or span that comes again within a step is written once, unless very many others
        came between. Whatever reads losses counts it once.
        """
        if self._closed:
            raise CurateError("the loss writer is closed")
        if getattr(losses, "ndim", int(hasattr(losses, "__len__"))) != 1:
            raise CurateError("expected one summed loss for each id, not a mean or token losses")
        columns = [_snapshot(column) for column in (ids, spans, losses, tokens, text_hashes)]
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

    def next_step(self) -> int:
        """Return the step after the run's last stored one, or 0 for a new run."""
        self.flush()
        return self._sink.next_step(self.run)

    def rewind(self, step: int) -> None:
        """Delete the run's losses from `step` on, to resume from a checkpoint taken before it.

        With several ranks, all must have rewound before any writes.
        """
        self.flush()
        self._step = None
        self._sink.rewind(self.run, step)
        if self._fallback_path.exists():
            self._fallback = LossFile(self._fallback_path)
            self._fallback.rewind(self.run, step)
            if self._fallback_path.stat().st_size == 0:
                self._fallback_path.unlink()
                self._fallback = None

    @property
    def destination(self) -> str:
        """The name of the table, or of this rank's file."""
        return self._sink.table.label if isinstance(self._sink, LossTable) else str(self._sink.path)

    @property
    def unsent(self) -> Path | None:
        """The file of the losses that the database did not take, if there are any."""
        return self._fallback.path if self._fallback else None

    def load_command(self, *paths: Path) -> str:
        """Return the shell command that loads files of unsent losses."""
        return shlex.join(["pg-curate", "load-losses", self.destination, *map(str, paths)])

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        try:
            self.flush()
        finally:
            self._thread.shutdown()
            self._sink.close()

    def __enter__(self) -> "LossWriter":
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
        for key, span, loss, tokens, text_hash in zip(*values, strict=False):
            record = (key, *span) if span else key
            if not 0 <= loss < math.inf:
                self._refuse(f"{loss} for id {key} at step {step}")
            elif record not in self._seen and record not in self._seen_before:
                if len(self._seen) >= _REMEMBERED:
                    self._seen, self._seen_before = set(), self._seen
                self._seen.add(record)
                if text_hash is not None and not isinstance(text_hash, bytes):
                    text_hash = UUID(str(text_hash)).bytes
                yield self.run, step, key, span, loss, tokens, text_hash

    def _refuse(self, loss: str) -> None:
        self._refusals += 1
        if self._refusals == 1:
            _log.warning("refused the loss %s", loss)
        if self._refusals <= 3:
            self._refused.append(loss)

    def _send(self, pending: list[tuple[int, list[Any]]]) -> None:
        losses = [loss for step, columns in pending for loss in self._losses(step, columns)]
        if not losses:
            return
        if time.monotonic() >= self._retry_at:
            try:
                return self._sink.append(losses)
            except (psycopg.Error, TimeoutError, ValueError, OverflowError) as error:
                if isinstance(self._sink, LossFile):
                    raise
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                if self._fallback is None:
                    _log.warning(
                        "cannot store losses (%s); keeping them in a file. Load it with: %s",
                        describe(error),
                        self.load_command(self._fallback_path),
                    )
        self._fallback = self._fallback or LossFile(self._fallback_path)
        self._fallback.append(losses)


def _own(path: Path) -> Path:
    """Give each rank a file of its own."""
    return path.with_suffix(f".rank{ranks.rank()}{path.suffix}") if ranks.world_size() > 1 else path


def _snapshot(column: Any) -> Any:
    """Copy a column, since the caller may reuse its buffer before it is sent."""
    if isinstance(column, Tensor):
        return column.detach().clone()
    return None if column is None else _to_list(column)


def _to_list(column: Any) -> list[Any]:
    return column.tolist() if hasattr(column, "tolist") else list(column)
