"""Turns the names, globs, folders and manifests that a user gives into a list of files."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.files import manifest

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_FORMATS = {
    "json": (".jsonl", ".json", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".tsv"),
    "text": (".txt", ".text", ".md"),
}
# What tools and data set authors leave beside the data.
_NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e)(\.\w+)?|dataset_(infos?|dict)\.json|_\w+|.*\.manifest"
)


@dataclass(frozen=True)
class Input:
    """A file that can be read more than once, and what messages call it."""

    path: Path
    label: str
    piped: bool = False


def format_by_name(path: Path) -> str | None:
    while path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return next((name for name, ends in _FORMATS.items() if path.suffix.lower() in ends), None)


def expand(names: Iterable[str | Path]) -> list[Path]:
    """List each file once, in the order given. A glob or folder gives its files by name."""
    found: dict[str, Path] = {}
    for name in map(str, names):
        literal = name == "-" or os.path.exists(name)
        matches = [name] if literal else sorted(glob.glob(os.path.expanduser(name), recursive=True))
        if not matches:
            raise CurateError(f"{name}: no such file")
        for match in matches:
            for path in _files(Path(match)):
                found.setdefault(os.path.abspath(path), path)
    return list(found.values())


def _files(path: Path) -> list[Path]:
    if path.suffix == manifest.SUFFIX:
        return manifest.checked_files(path)
    if path == Path("-") or not path.is_dir():
        return [path]
    visible = map(Path, sorted(glob.glob(f"{glob.escape(str(path))}/**", recursive=True)))
    files = [file for file in visible if not file.is_dir() and not _NOT_DATA.fullmatch(file.name)]
    data = [file for file in files if format_by_name(file) or file.suffix.lower() in _COMPRESSED]
    if not data:
        raise CurateError(f"{path} has no JSON, Parquet, CSV or text files")
    if others := sorted(set(files) - set(data)):
        note(f"{path}: left out {counted(len(others), 'file')} of other kinds, such as {others[0]}")
    return data


@contextmanager
def inputs(names: Iterable[str]) -> Iterator[list[Input]]:
    """As `expand`, with standard input ("-") and other pipes copied to temporary files."""
    with tempfile.TemporaryDirectory(prefix="pg-curate-") as folder:
        found = []
        for number, path in enumerate(expand(names)):
            standard = path == Path("-")
            if path.is_file() and not standard:
                found.append(Input(path, str(path)))
                continue
            copy = Path(folder, f"{number}{path.suffix}")
            with sys.stdin.buffer if standard else path.open("rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file, 1 << 20)
            found.append(Input(copy, "standard input" if standard else str(path), piped=True))
        yield found
