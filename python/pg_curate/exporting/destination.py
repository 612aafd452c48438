"""Where an export's files go. They get their names only once all of them are written."""

import fcntl
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pg_curate.errors import CurateError
from pg_curate.files import manifest


class Destination:
    def __init__(self, path: Path, endings: list[str], shards: int) -> None:
        self._path = path
        self._stem = path.name.removesuffix(endings[0])
        self.manifest = manifest.path_for(path)
        self._folder = path.with_name(f".pg-curate-{self.manifest.stem}")
        numbers = [f"-{n:05}-of-{shards:05}" for n in range(shards)] if shards > 1 else [""]
        self.shards = [[self._folder / f"{self._stem}{n}{end}" for end in endings] for n in numbers]
        """The files to write for each shard."""

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Hold the folder that the files are written in. It may be one that a killed run left."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CurateError(f"another export to {self._path} is running") from None
            except OSError:
                pass  # Some clusters' file systems have no locks.
            try:
                for left in set(self._folder.iterdir()) - {Path(lock.name)}:
                    left.unlink()
                self._check_names()
                yield
            finally:
                lock.close()  # NFS cannot remove a folder that has an open file.
                shutil.rmtree(self._folder, ignore_errors=True)

    def _earlier_files(self) -> set[str]:
        files = manifest.read(self.manifest).files if self.manifest.exists() else []
        # A manifest that was copied or renamed lists the files of another export.
        ours = re.compile(rf"{re.escape(self._stem)}(-\d+-of-\d+)?(_loss_mask)?\.")
        return {file.name for file in files if ours.match(file.name)}

    def _check_names(self) -> None:
        earlier = self._earlier_files()
        for name in (file.name for files in self.shards for file in files):
            file = self._path.with_name(name)
            if name not in earlier and file.exists() and file.stat().st_size:
                raise CurateError(
                    f"{file} exists and is no earlier export; move it, or change PATH"
                )

    def publish(self, record: manifest.Manifest) -> None:
        """Replace an earlier export. While there is a manifest, its files are all there."""
        record.write(self._folder / self.manifest.name)
        names = [file.name for file in record.files]
        # Shards of another count would be read as more data.
        stale = self._earlier_files() - set(names)
        try:
            self._move(names, stale)
        except KeyboardInterrupt:
            self._move(names, stale)  # The earlier export may be half gone, so finish.
            raise

    def _move(self, names: list[str], stale: set[str]) -> None:
        if not (self._folder / self.manifest.name).exists():
            return
        for name in (self.manifest.name, *stale):
            self._path.with_name(name).unlink(missing_ok=True)
        for name in (*names, self.manifest.name):
            if (self._folder / name).exists():
                (self._folder / name).replace(self._path.with_name(name))
