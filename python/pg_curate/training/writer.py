"""Recording losses in a table or a file, with the model that they came from."""

import logging
import re
import shlex
import time
from pathlib import Path
from typing import Any

import psycopg

from pg_curate.errors import CurateError, describe
from pg_curate.loss_table import Start
from pg_curate.training import identity, ranks
from pg_curate.training.corpus import Name, is_file
from pg_curate.training.recorder import Loss, Recorder
from pg_curate.training.sinks import LossFile, LossTable

_log = logging.getLogger("pg_curate")

_RETRY_SECONDS = 30.0


class LossWriter(Recorder):
    """Streams summed losses to a loss table or a file, from a thread of its own.

    Each rank makes its own writer, and a file's name then gains the rank. Losses that the database
    does not take go to a file in `fallback_dir`, and a warning says how to load them. A loss that
    is NaN, infinite or negative is left out, and the next `flush` or `close` raises with its id.
    """

    def __init__(
        self, losses: Name, run: str, *, dsn: str | None = None, fallback_dir: Name = "."
    ) -> None:
        self._sink = (
            LossFile(_own(Path(losses))) if is_file(losses) else LossTable(dsn, str(losses))
        )
        stem = re.sub(r"[^\w-]+", "_", f"{losses}-{run}")[-60:]
        self._fallback_path = _own(Path(fallback_dir).absolute() / f"unsent-{stem}.jsonl")
        self._fallback: LossFile | None = None
        self._retry_at = 0.0
        super().__init__(run)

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
        try:
            super().close()
        finally:
            self._sink.close()

    def _store(self, losses: list[Loss]) -> None:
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
