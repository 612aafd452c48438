"""Where an export's files go. They get their names only once all of them are written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from pg_curate.errors import CurateError
from pg_curate.files import manifest

READY = "ready"
"""The staged manifest that points to the hidden folder. Once visible, it commits the export."""


class Destination(ABC):
    scratch: Path
    """While it is reserved, the local folder in which files are written."""

    def __init__(self, path: str, endings: list[str]) -> None:
        self.path = path
        name = PurePosixPath(path).name
        self._stem, self._endings = name.removesuffix(endings[0]), endings
        self._manifest = manifest.path_for(Path(name)).name
        self._staging = f".pg-curate-{self._manifest.removesuffix(manifest.SUFFIX)}"

    @property
    def listed_in(self) -> str:
        return self._beside(self._manifest)

    def _beside(self, name: str) -> str:
        return self.path.removesuffix(PurePosixPath(self.path).name) + name

    def files(self, shards: int) -> list[list[Path]]:
        """Return the files to write for each shard, unless one would replace a stranger's."""
        numbers = [f"-{n:05}-of-{shards:05}" for n in range(shards)] if shards > 1 else [""]
        names = [[f"{self._stem}{number}{end}" for end in self._endings] for number in numbers]
        taken = self._filled(name for shard in names for name in shard)
        if strangers := taken - self._own(self._earlier_manifest()):
            raise CurateError(
                f"{self._beside(min(strangers))} exists and is no earlier export; "
                "move it, or change PATH"
            )
        return [[self.scratch / name for name in shard] for shard in names]

    def _own(self, listing: bytes | None) -> set[str]:
        """Return a manifest's files. One that was copied or renamed lists another export's."""
        if listing is None:
            return set()
        names = manifest.parse(listing, self.listed_in).names()
        ours = re.compile(rf"{re.escape(self._stem)}(-\d+-of-\d+)?(_loss_mask|_loss_weights)?\.")
        return set(filter(ours.match, names))

    @abstractmethod
    def reserved(self) -> AbstractContextManager[None]:
        """Clear up after a run that was killed, and in the end after this one."""

    @abstractmethod
    def keep(self, file: Path) -> None:
        """Make a finished file durable, though not yet visible."""

    @abstractmethod
    def publish(self, record: manifest.Manifest) -> None:
        """Replace the earlier export, if there is one."""

    @abstractmethod
    def _filled(self, names: Iterable[str]) -> set[str]:
        """Return those that name a file with something in it."""

    @abstractmethod
    def _earlier_manifest(self) -> bytes | None: ...

    def _stage_manifests(
        self, record: manifest.Manifest, staged_in: str, put: Callable[[str, bytes], None]
    ) -> None:
        """Write the new manifest into the hidden folder, and as READY the one for the move."""
        old = sorted(self._own(self._earlier_manifest()))
        put(self._manifest, record.encoded())
        put(READY, msgspec.structs.replace(record, staged_in=staged_in, replaces=old).encoded())

    def _finish_move(
        self, system: Any, folder: str, move: Callable[[str, str], None], staged_in: str = ""
    ) -> None:
        """Move the files that the visible manifest says are staged, if they are in `staged_in`.

        This is for places where files cannot change at once. That manifest finds each new file
        throughout, and a run that is killed here is finished by the next. Old and new never mix:
        one old file is overwritten, once all the others have gone.
        """
        visible = f"{folder}/{self._manifest}"
        if (listing := read(system, visible)) is None:
            return
        record = manifest.parse(listing, self.listed_in)
        staged = f"{folder}/{record.staged_in}"
        is_ours = (record.staged_in or "").startswith(f"{self._staging}/{staged_in}")
        if not (is_ours and exists(system, f"{staged}/{self._manifest}")):
            return
        new = sorted(file.name for file in record.files)
        waiting = [name for name in new if exists(system, f"{staged}/{name}")]
        moved = set(new) - set(waiting)
        for name in sorted(self._own(listing) - moved - set(new[:1])):
            if exists(system, f"{folder}/{name}"):
                system.delete_file(f"{folder}/{name}")
        for name in [*waiting, self._manifest]:
            move(f"{staged}/{name}", f"{folder}/{name}")


def exists(system: Any, path: str) -> bool:
    return bool(system.get_file_info(path).is_file)


def read(system: Any, path: str) -> bytes | None:
    if not exists(system, path):
        return None
    with system.open_input_stream(path, compression=None) as stream:
        return bytes(stream.read())
