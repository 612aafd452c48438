"""Folders on this machine and at a remote address, seen alike."""

import glob
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Event

import xxhash

from pg_curate.errors import CurateError
from pg_curate.files import remote
from pg_curate.files.stores import Entry, open_store

WILDCARD = re.compile(r"[*?[]")


class Tree:
    """The folders of this machine."""

    def pattern(self, name: str) -> Path:
        return Path(name if os.path.exists(name) else os.path.expanduser(name))

    def label(self, path: Path) -> str:
        return str(path)

    def absolute(self, path: Path) -> Path:
        return Path(os.path.abspath(path))

    def exists(self, path: Path) -> bool:
        return os.path.exists(path)

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)

    def matches(self, pattern: Path) -> list[Path]:
        """List what a name or a glob names, in order. Wildcards match nothing hidden."""
        if self.exists(pattern):
            return [pattern]
        return list(map(Path, sorted(glob.glob(str(pattern), recursive=True))))

    def inside(self, folder: Path, pattern: str) -> list[Path]:
        return self.matches(Path(glob.escape(str(folder)), pattern))

    def readable(self, path: Path) -> Path:
        """Return a local file with this content. It is for small files that describe others."""
        return path


class RemoteTree(Tree):
    """The folders of a bucket or of the hub. Paths lack the scheme, and copies go in `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        self._scheme = remote.split(url)[0]
        self._store = open_store(url)
        self._folder = folder
        self._listings: dict[Path, dict[Path, Entry]] = {}
        self._entries: dict[Path, Entry | None] = {}

    def pattern(self, name: str) -> Path:
        return Path(remote.split(name)[1])

    def label(self, path: Path) -> str:
        return f"{self._scheme}://{path}"

    def absolute(self, path: Path) -> Path:
        return path

    def entry(self, path: Path) -> Entry | None:
        if path.parent in self._listings:
            return self._listings[path.parent].get(path)
        if path not in self._entries:
            self._entries[path] = self._store.find(self.label(path))
        return self._entries[path]

    def exists(self, path: Path) -> bool:
        # One who may read a file need not be allowed to look around it.
        with suppress(remote.Refused):
            return self.entry(path) is not None
        return False

    def is_folder(self, path: Path) -> bool:
        return (entry := self.entry(path)) is not None and entry.is_folder

    def matches(self, pattern: Path) -> list[Path]:
        if not WILDCARD.search(str(pattern)):
            if self.entry(pattern) is None:
                self._children(Path(pattern.parts[0]))  # This says so if the bucket is missing.
                return []
            return [pattern]
        fixed = next(n for n, part in enumerate(pattern.parts) if WILDCARD.search(part))
        return self.inside(Path(*pattern.parts[:fixed]), "/".join(pattern.parts[fixed:]))

    def inside(self, folder: Path, pattern: str) -> list[Path]:
        return sorted(set(self._matching(folder, pattern.split("/"))), key=str)

    def _matching(self, folder: Path, parts: list[str]) -> list[Path]:
        part, rest = parts[0], parts[1:]
        found = (self._matching(folder, rest) if rest else [folder]) if part == "**" else []
        for path, entry in self._children(folder).items():
            hidden = path.name.startswith(".") and not part.startswith(".")
            if hidden or not (path.name == part or fnmatchcase(path.name, part)):
                continue
            if entry.is_folder and (rest or part == "**"):
                found += self._matching(path, parts if part == "**" else rest)
            elif not rest:
                found.append(path)
        return found

    def _children(self, folder: Path) -> dict[Path, Entry]:
        if folder not in self._listings:
            entries = self._store.children(self.label(folder))
            paths = {Path(entry.url.partition("://")[2]): entry for entry in entries}
            if odd := [path for path in paths if path.parent != folder or path.name == ".."]:
                raise CurateError(f'{paths[odd[0]].url}: a name has an empty part, "." or ".."')
            self._listings[folder] = paths
        return self._listings[folder]

    def copy_path(self, path: Path) -> Path:
        """Say where a file's copy goes. Those of one folder lie side by side."""
        return (
            self._folder / xxhash.xxh3_128_hexdigest(self.label(path.parent).encode()) / path.name
        )

    def readable(self, path: Path) -> Path:
        copy, entry = self.copy_path(path), self.entry(path)
        if entry and not copy.exists():
            self._store.download(entry, copy, Event())
        return copy
