"""An export on S3, where only one object can change at once. That object is the manifest.

Each finished shard goes up under a hidden prefix. A manifest that points there replaces the old
one, and then the server copies the shards to their names.
"""

import io
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

from pg_curate.errors import CurateError
from pg_curate.exporting.destination import READY, Destination, read
from pg_curate.files import manifest, remote

_LARGEST_COPY = 5 * 10**9
"""S3 copies no larger object in one request."""
_CHUNK = 8 << 20


class Bucket(Destination):
    def __init__(self, path: str, endings: list[str]) -> None:
        super().__init__(path, endings)
        self._folder = remote.open_file_system(path)[1].rpartition("/")[0]
        if not self._folder:
            raise CurateError(f"{path} names a bucket; name a file in it")
        self._hidden = f"{self._folder}/{self._staging}"
        # S3 has no locks. Of two runs, the later takes the files of the earlier, which then fails.
        self._run = uuid.uuid4().hex
        self._staged = f"{self._hidden}/{self._run}"

    @property
    def _system(self) -> Any:
        return remote.open_file_system(self.path)[0]

    @contextmanager
    def reserved(self) -> Iterator[None]:
        with remote.explained(self.path):
            if self._list(self._hidden):
                self._finish_move(self._system, self._folder, self._move)
                self._system.delete_dir(self._hidden)
            # A missing bucket or right shows now, and not after the first shard.
            self._put("started", b"")
        with tempfile.TemporaryDirectory(prefix="pg-curate-") as scratch:
            self.scratch = Path(scratch)
            try:
                yield
            finally:
                with remote.explained(self.path):
                    self._clear_up()

    def _list(self, folder: str) -> list[Any]:
        return list(self._system.get_file_info(fs.FileSelector(folder, allow_not_found=True)))

    def _filled(self, names: Iterable[str]) -> set[str]:
        with remote.explained(self.path):
            listed = self._list(self._folder)
        return {each.base_name for each in listed if each.size}.intersection(names)

    def _earlier_manifest(self) -> bytes | None:
        with remote.explained(self.path):
            return read(self._system, f"{self._folder}/{self._manifest}")

    def keep(self, file: Path) -> None:
        with remote.explained(self.path), file.open("rb") as source:
            self._upload(source, f"{self._staged}/{file.name}")
        file.unlink()

    def publish(self, record: manifest.Manifest) -> None:
        with remote.explained(self.path):
            sizes = {each.base_name: each.size for each in self._list(self._staged)}
            if all(sizes.get(file.name) == file.bytes for file in record.files):
                self._stage_manifests(record, f"{self._staging}/{self._run}", self._put)
                self._move(f"{self._staged}/{READY}", f"{self._folder}/{self._manifest}")
                self._finish_move(self._system, self._folder, self._move, self._run)
                if self._earlier_manifest() == record.encoded():
                    return
        raise CurateError(f"another export to {self.path} has started since this one")

    def _put(self, name: str, content: bytes) -> None:
        self._upload(io.BytesIO(content), f"{self._staged}/{name}")

    def _upload(self, source: Any, path: str) -> None:
        with self._system.open_output_stream(path, compression=None) as stream:
            try:
                shutil.copyfileobj(source, stream, _CHUNK)
            except BaseException:
                # Arrow cannot abort an upload, and completes even a part of a file.
                with suppress(OSError):
                    stream.close()
                    self._system.delete_file(path)
                raise

    def _move(self, source: str, target: str) -> None:
        if self._system.get_file_info(source).size <= _LARGEST_COPY:
            self._system.copy_file(source, target)
        else:
            with self._system.open_input_stream(source, compression=None) as stream:
                self._upload(stream, target)
        self._system.delete_file(source)

    def _clear_up(self) -> None:
        self._finish_move(self._system, self._folder, self._move, self._run)
        others = any(run.path != self._staged for run in self._list(self._hidden))
        self._system.delete_dir(self._staged if others else self._hidden)
