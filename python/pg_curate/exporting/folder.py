"""An export in a local folder. Whenever it is killed, the names show the old files or the new.

Many files cannot be renamed at once. So each name first becomes a symbolic link through one
further link, `current`, which leads to the old files. One rename turns that to the new files,
and then each link is replaced by the file that it leads to.
"""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pg_curate.errors import CurateError
from pg_curate.exporting.destination import READY, Destination
from pg_curate.files import manifest


class Folder(Destination):
    def __init__(self, path: str, endings: list[str]) -> None:
        super().__init__(path, endings)
        self._folder = Path(path).parent
        self._hidden = self._folder / self._staging
        self.scratch = self._hidden / "new"

    @contextmanager
    def reserved(self) -> Iterator[None]:
        self._hidden.mkdir(parents=True, exist_ok=True)
        with (self._hidden / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CurateError(f"another export to {self.path} is running") from None
            except OSError:
                pass  # Some clusters' file systems have no locks.
            self._clear_up()
            try:
                self.scratch.mkdir()
                yield
            finally:
                self._clear_up()
                lock.close()  # NFS cannot remove a folder that has an open file.
                shutil.rmtree(self._hidden, ignore_errors=True)

    def _filled(self, names: Iterable[str]) -> set[str]:
        paths = (self._folder / name for name in names)
        return {path.name for path in paths if path.exists() and path.stat().st_size}

    def _earlier_manifest(self) -> bytes | None:
        path = self._folder / self._manifest
        return path.read_bytes() if path.exists() else None

    def keep(self, file: Path) -> None:
        _sync(file)

    def publish(self, record: manifest.Manifest) -> None:
        self._stage_manifests(record, f"{self._staging}/{self.scratch.name}", self._put)
        _sync(self.scratch)
        # The old names include shards of another count, which would be read as more data.
        old = self._own(self._earlier_manifest())
        try:
            self._link_names({self._manifest, *old, *(file.name for file in record.files)})
        except OSError:  # Some file systems have no links.
            self._resolve_links()
            (self.scratch / READY).replace(self._folder / self._manifest)
            _sync(self._folder)
        else:
            self._link(self._hidden / "current", "new")
            _sync(self._hidden)
        self._clear_up()

    def _put(self, name: str, content: bytes) -> None:
        (self.scratch / name).write_bytes(content)
        _sync(self.scratch / name)

    def _link_names(self, names: set[str]) -> None:
        old = self._hidden / "old"
        old.mkdir()
        for name in names:
            if (self._folder / name).exists():
                os.link((self._folder / name).resolve(), old / name)
        self._link(self._hidden / "current", "old")
        _sync(old)
        _sync(self._hidden)
        for name in names:
            self._link(self._folder / name, self._through_current(name))
        _sync(self._folder)

    def _through_current(self, name: str) -> str:
        return f"{self._staging}/current/{name}"

    def _link(self, path: Path, target: str) -> None:
        (self._hidden / "link").symlink_to(target)
        (self._hidden / "link").replace(path)

    def _resolve_links(self) -> None:
        if not (self._hidden / "current").is_symlink():
            return
        for path in filter(Path.is_symlink, list(self._folder.iterdir())):
            if os.readlink(path) == self._through_current(path.name):
                if path.exists():
                    (self._folder / self._through_current(path.name)).replace(path)
                else:
                    path.unlink()
        _sync(self._folder)
        (self._hidden / "current").unlink()

    def _clear_up(self) -> None:
        self._resolve_links()
        if (self.scratch / self._manifest).exists():
            from pyarrow.fs import LocalFileSystem  # Arrow is slow to import.

            self._finish_move(LocalFileSystem(), str(self._folder.absolute()), os.replace)
            _sync(self._folder)
        for left in self._hidden.iterdir():
            if left.is_dir() and not left.is_symlink():
                shutil.rmtree(left)
            elif left.name != "lock":
                left.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
