"""Turns the names, globs, folders and manifests that a user gives into a list of files."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.files import manifest, path_fields
from pg_curate.files.records import ReadOptions, Record

_STANDARD = Path("-")
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_FORMATS = {
    "json": (".jsonl", ".json", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather"),
    "csv": (".csv", ".tsv"),
    "wet": (".wet", ".warc"),
    "text": (".txt", ".text", ".md"),
}
# What tools and data set authors leave beside the data.
_NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e)(\.\w+)?|dataset_(infos?|dict)\.json|cache-\w+\.arrow"
    r"|_\w+|.*\.manifest"
)


@dataclass(frozen=True)
class Input:
    """A file that can be read more than once, and what messages call it."""

    path: Path
    label: str
    piped: bool = False
    fields: Record = field(default_factory=dict, compare=False)
    """What its path says of all its records."""


def extension(path: Path) -> str:
    """Return the suffix that is left once the file is unpacked."""
    while path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.suffix.lower()


def format_by_name(path: Path) -> str | None:
    suffix = extension(path)
    return next((name for name, suffixes in _FORMATS.items() if suffix in suffixes), None)


def expand(names: Iterable[str | Path]) -> list[Path]:
    """List each file once, in the order given. A glob or folder gives its files by name."""
    paths = _expand(names, ReadOptions())
    if splits := sorted(set(filter(None, path_fields.splits(paths)))):
        note(f"reading several splits as one ({', '.join(splits)}); name the files of one alone")
    return paths


def _expand(names: Iterable[str | Path], options: ReadOptions) -> list[Path]:
    found: dict[str, Path] = {}
    for name in map(str, names):
        literal = name == "-" or os.path.exists(name)
        matches = [name] if literal else sorted(glob.glob(os.path.expanduser(name), recursive=True))
        if not matches:
            raise CurateError(f"{name}: no such file")
        named = set(Path(os.path.expanduser(name)).parts)
        working: list[Path] = []
        for match in map(Path, matches):
            listed = _files(match)
            files = [file for file in listed if not _is_working(file, named)]
            working += set(listed) - set(files)
            if match != _STANDARD and match.is_dir() and (files or literal):
                files = _folder_data(match, files, options)
            for path in files:
                found.setdefault(os.path.abspath(path), path)
        if count := len(set(working)):
            note(f"{name}: left out {counted(count, 'working file')}, such as {min(working)}")
    return list(found.values())


def _files(path: Path) -> list[Path]:
    if path.suffix == manifest.SUFFIX:
        return manifest.checked_files(path)
    if path == _STANDARD or not path.is_dir():
        return [path]
    visible = map(Path, sorted(glob.glob(f"{glob.escape(str(path))}/**", recursive=True)))
    return [file for file in visible if not file.is_dir() and not _is_about_data(file)]


def _folder_data(path: Path, files: list[Path], options: ReadOptions) -> list[Path]:
    data = _data(files, options)
    if not data:
        raise CurateError(f"{path} has no files of a known kind; --format says how to read them")
    if others := sorted(set(files) - set(data)):
        note(
            f"{path}: left out {counted(len(others), 'file')}, such as {others[0]}; "
            "to load one, name it or choose its --format"
        )
    if len(formats := sorted(set(filter(None, map(format_by_name, data))))) > 1:
        note(f"{path}: reading {' and '.join(formats)} files alike; --format chooses one kind")
    return data


def _is_about_data(file: Path) -> bool:
    if file.name == "state.json":
        return file.with_name("dataset_info.json").exists()
    return bool(_NOT_DATA.fullmatch(file.name))


def _is_working(file: Path, named: set[str]) -> bool:
    """Spark and Delta Lake keep files of their own in folders such as _temporary and _delta_log."""
    folders = {part for part in file.parent.parts if part[0] == "_" and "=" not in part} - named
    # Documents in a folder such as _posts are not among them.
    return bool(folders) and ("_temporary" in folders or format_by_name(file) not in ("text", None))


def _data(files: list[Path], options: ReadOptions) -> list[Path]:
    """Choose a folder's data. Beside files of records, text files are notes about them."""
    named = {file: format_by_name(file) for file in files}
    records = _FORMATS.keys() - (set() if options.split else {"text"})
    present = set(named.values())
    choices = ({options.format} - {None}, records, {"text"})
    wanted = next((formats for formats in choices if formats & present), set())
    chosen = [
        file
        for file, kind in named.items()
        if kind in wanted or (kind is None and file.suffix.lower() in _COMPRESSED)
    ]
    return chosen or [file for file in files if options.format or options.split or not file.suffix]


@contextmanager
def inputs(names: Iterable[str], options: ReadOptions) -> Iterator[list[Input]]:
    """List the files, with standard input ("-") and other pipes copied to temporary ones."""
    with tempfile.TemporaryDirectory(prefix="pg-curate-") as folder:
        found = []
        paths = _expand(names, options)
        for path, fields in zip(paths, path_fields.partitions(paths), strict=True):
            standard = path == _STANDARD
            if path.is_file() and not standard:
                found.append(Input(path, str(path), fields=fields))
                continue
            copy = Path(folder, f"{len(found)}{path.suffix}")
            with sys.stdin.buffer if standard else path.open("rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file, 1 << 20)
            found.append(Input(copy, "standard input" if standard else str(path), piped=True))
        yield found
