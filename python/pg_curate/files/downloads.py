"""Fetches remote files a few ahead of their turn, and each of them once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event

from pg_curate.console import progress
from pg_curate.errors import CurateError
from pg_curate.files import manifest
from pg_curate.files.paths import Input
from pg_curate.files.stores import open_store

_TICK_SECONDS = 0.2


class Downloads:
    """Use it in `with`. Local files pass through."""

    def __init__(self, ahead: int) -> None:
        self._ahead = ahead
        self._pool = ThreadPoolExecutor(ahead)
        self._started: dict[Input, Future[None]] = {}
        self._stop = Event()

    def __enter__(self) -> "Downloads":
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def each(self, files: Sequence[Input]) -> Iterator[Input]:
        """Yield each file once it can be read."""
        for number, file in enumerate(files):
            for coming in files[number : number + self._ahead + 1]:
                self._start(coming)
            yield self.one(file)

    def one(self, file: Input) -> Input:
        if file.remote:
            self._start(file)
            if wait([download := self._started[file]], _TICK_SECONDS).not_done:
                with progress(f"downloading {file.path.name}", file.size, "B") as bar:
                    while wait([download], _TICK_SECONDS).not_done:
                        with suppress(FileNotFoundError):
                            bar.update(file.path.stat().st_size - bar.n)
            download.result()
        return file

    def _start(self, file: Input) -> None:
        if file.remote and file not in self._started:
            self._started[file] = self._pool.submit(self._download, file)

    def _download(self, file: Input) -> None:
        assert file.remote
        open_store(file.label).download(file.remote, file.path, self._stop)
        if file.sha256 and manifest.sha256(file.path) != file.sha256:
            raise CurateError(f"{file.label} does not match its checksum in the manifest")


def discard(file: Input) -> None:
    """Free the disk that a remote file's copy takes."""
    if file.remote:
        with suppress(FileNotFoundError):
            file.path.unlink()
