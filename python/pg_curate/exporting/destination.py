"""Where an export's files go. They get their names only once all of them are written."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any

from pg_curate.errors import CurateError
from pg_curate.files import manifest

READY = "ready"
"""The name of a staged manifest whose files have begun to take their places."""
_REPLACED = "replaced"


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
        if strangers := taken - self._own(self._earlier_manifest(), self.listed_in):
            raise CurateError(
                f"{self._beside(min(strangers))} exists and is no earlier export; "
                "move it, or change PATH"
            )
        return [[self.scratch / name for name in shard] for shard in names]

    def _own(self, listing: bytes | None, label: str) -> set[str]:
        """Return a manifest's files. One that was copied or renamed lists another export's."""
        files = [] if listing is None else manifest.parse(listing, label).files
        ours = re.compile(rf"{re.escape(self._stem)}(-\d+-of-\d+)?(_loss_mask|_loss_weights)?\.")
        return {file.name for file in files if ours.match(file.name)}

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

    def _move_in_order(
        self, system: Any, staged: str, folder: str, move: Callable[[str, str], None]
    ) -> None:
        """Where files cannot change at once, take the old away before the first new one comes.

        The manifest goes first and comes last. A run that is killed here is finished by the next.
        """
        ready, replaced = f"{staged}/{READY}", f"{staged}/{_REPLACED}"
        visible = f"{folder}/{self._manifest}"
        listing, earlier = read(system, ready), read(system, visible)
        if listing is None or listing == earlier:
            return
        if earlier is not None:
            move(visible, replaced)
        if (earlier := read(system, replaced)) is not None:
            for name in self._own(earlier, replaced):
                if exists(system, f"{folder}/{name}"):
                    system.delete_file(f"{folder}/{name}")
            system.delete_file(replaced)
        for name in sorted(self._own(listing, ready)):
            if exists(system, f"{staged}/{name}"):
                move(f"{staged}/{name}", f"{folder}/{name}")
        move(ready, visible)


def exists(system: Any, path: str) -> bool:
    return bool(system.get_file_info(path).is_file)


def read(system: Any, path: str) -> bytes | None:
    if not exists(system, path):
        return None
    with system.open_input_stream(path, compression=None) as stream:
        return bytes(stream.read())
