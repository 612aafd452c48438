"""Lists and downloads the files of S3, through Arrow, and of the hub, through its own client."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any

from pg_curate.errors import CurateError
from pg_curate.files import remote

# Arrow makes a request of each read, and repeats it if the connection drops.
_READ_BYTES = 32 << 20


@dataclass(frozen=True)
class Entry:
    url: str
    is_folder: bool
    size: int = 0
    version: int = 0
    """The time of the last change in nanoseconds or, on the hub, a part of the content's hash."""


class Store(ABC):
    @abstractmethod
    def find(self, url: str) -> Entry | None: ...

    @abstractmethod
    def children(self, url: str) -> list[Entry]: ...

    @abstractmethod
    def _open(self, entry: Entry) -> Any: ...

    @abstractmethod
    def _is_unchanged(self, entry: Entry, opened: Any) -> bool: ...

    def _explained(self, url: str) -> Any:
        return remote.explained(url)

    def download(self, entry: Entry, copy: Path, stop: Event) -> None:
        """Copy the file as it was when it was listed, or fail. Setting `stop` gives up."""
        copy.parent.mkdir(exist_ok=True)
        with self._explained(entry.url), self._open(entry) as source, copy.open("wb") as target:
            try:
                while not stop.is_set() and (data := source.read(_READ_BYTES)):
                    target.write(data)
            finally:
                # This is also why a read fails past the end of a file that has shrunk.
                if not (stop.is_set() or self._is_unchanged(entry, source)):
                    raise CurateError(f"{entry.url} changed during the load; run it again")
            if target.tell() != entry.size:
                raise CurateError(f"{entry.url}: the download ended early")


def open_store(url: str) -> Store:
    return _S3(url) if remote.split(url)[0] == "s3" else _Hub()


def _path(url: str) -> str:
    return url.partition("://")[2]


class _S3(Store):
    def __init__(self, url: str) -> None:
        self._system = remote.open_file_system(url)[0]

    def find(self, url: str) -> Entry | None:
        with self._explained(url):
            return self._entry(self._system.get_file_info(_path(url)))

    def children(self, url: str) -> list[Entry]:
        from pyarrow.fs import FileSelector

        with self._explained(url):
            found = self._system.get_file_info(FileSelector(_path(url)))
        return list(filter(None, map(self._entry, found)))

    def _entry(self, info: Any) -> Entry | None:
        if info.is_file:
            return Entry(f"s3://{info.path}", False, info.size, _whole_seconds(info.mtime))
        return Entry(f"s3://{info.path}", True) if info.type.name == "Directory" else None

    def _open(self, entry: Entry) -> Any:
        return self._system.open_input_file(_path(entry.url))

    def _is_unchanged(self, entry: Entry, opened: Any) -> bool:
        with self._open(entry) as now:
            headers = now.metadata()
            modified = _whole_seconds(datetime.fromisoformat(headers["Last-Modified"].decode()))
            listed = (now.size(), modified) == (entry.size, entry.version)
        return bool(listed and headers.get("ETag") == opened.metadata().get("ETag"))


def _whole_seconds(time: datetime) -> int:
    """A listing may have fractions of a second, which an object's headers lack."""
    return int(time.timestamp()) * 10**9


class _Hub(Store):
    def __init__(self) -> None:
        from huggingface_hub import HfFileSystem

        self._system: Any = HfFileSystem(skip_instance_cache=True)

    @contextmanager
    def _explained(self, url: str) -> Iterator[None]:
        with remote.explained(url):
            try:
                yield
            except FileNotFoundError as error:
                raise OSError(
                    "no such repository, revision or file; a private one needs HF_TOKEN"
                ) from error
            except (CurateError, OSError):
                raise
            except Exception as error:  # The client passes on those of its HTTP library.
                raise OSError(error) from error

    def find(self, url: str) -> Entry | None:
        if url.count("/") < (4 if url.startswith(("hf://datasets", "hf://spaces")) else 3):
            return None  # It is above all repositories.
        with self._explained(url):
            self._system.resolve_path(url)
            with suppress(FileNotFoundError):
                return self._entry(url, self._system.info(url))
        return None

    def children(self, url: str) -> list[Entry]:
        with self._explained(url):
            found = self._system.ls(url)
        return [self._entry(f"{url}/{info['name'].rpartition('/')[2]}", info) for info in found]

    def _entry(self, url: str, info: dict[str, Any]) -> Entry:
        if info["type"] == "directory":
            return Entry(url, True)
        return Entry(url, False, info["size"], int(info["blob_id"][:15], 16))

    def _open(self, entry: Entry) -> Any:
        return self._system.open(entry.url, block_size=0)

    def _is_unchanged(self, entry: Entry, opened: Any) -> bool:
        now = self._system.info(entry.url, refresh=True, expand_info=True)
        return self._entry(entry.url, now) == entry
