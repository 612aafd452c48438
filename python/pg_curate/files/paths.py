"""Turns the names, globs, folders and manifests that a user gives into a list of files."""

import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.files import manifest, path_fields, remote, table_folders, unfinished
from pg_curate.files.records import ReadOptions, Record
from pg_curate.files.stores import Entry
from pg_curate.files.trees import WILDCARD, RemoteTree, Tree

_STANDARD = Path("-")
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_FORMATS = {
    "json": (".jsonl", ".json", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather"),
    "csv": (".csv", ".tsv"),
    "warc": (".warc",),
    "wet": (".wet",),
    "html": (".html", ".htm", ".xhtml"),
    "text": (".txt", ".text", ".md"),
}
DOCUMENT_FORMATS = ("text", "html")
"""These files are documents, where the others hold records."""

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
    remote: Entry | None = None
    """Such a file is at `path` only once it has been downloaded."""
    sha256: str | None = None
    """What a manifest says that the download will be."""

    @property
    def address(self) -> str:
        """Where the file is, from any folder."""
        address = self.label if self.piped or self.remote else os.path.abspath(self.path)
        return address.encode(errors="backslashreplace").decode()

    @property
    def size(self) -> int:
        return self.remote.size if self.remote else self.path.stat().st_size


def extension(path: Path) -> str:
    """Return the suffix that is left once the file is unpacked."""
    while path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.suffix.lower()


def format_by_name(path: Path) -> str | None:
    suffix = extension(path)
    return next((name for name, suffixes in _FORMATS.items() if suffix in suffixes), None)


def expand(names: Iterable[str | Path]) -> list[Path]:
    """List each local file once, in the order given. A glob or folder gives its files by name."""
    given = list(map(str, names))
    if any(map(remote.is_remote, given)):
        raise CurateError("this command reads only local files; load remote ones into a table")
    found = (path for name in given for path in _named(Tree(), name, ReadOptions()))
    paths = {os.path.abspath(path): path for path in found}
    if splits := sorted(set(filter(None, path_fields.splits(list(paths))))):
        note(f"reading several splits as one ({', '.join(splits)}); name the files of one alone")
    return list(paths.values())


@contextmanager
def inputs(
    names: Iterable[str], options: ReadOptions, beside: Callable[[Path], Path] = manifest.path_for
) -> Iterator[list[Input]]:
    """List the files, with standard input ("-") and other pipes copied to temporary ones.

    `beside` names the small file that describes a file. Those of remote files are fetched now.
    """
    with tempfile.TemporaryDirectory(prefix="pg-curate-") as temporary:
        found: dict[str, tuple[Input, tuple[str, ...]]] = {}
        trees: dict[str, Tree] = {}
        for name in names:
            root = "/".join(name.split("/")[:3]) if remote.is_remote(name) else ""
            if root not in trees:
                trees[root] = RemoteTree(name, Path(temporary)) if root else Tree()
            tree = trees[root]
            for path, folders in _named(tree, name, options).items():
                if (key := tree.label(tree.absolute(path))) in found:
                    continue
                if isinstance(tree, RemoteTree):
                    file = _remote_input(tree, path, beside, name.endswith(manifest.SUFFIX))
                else:
                    file = _local_input(path, Path(temporary, f"{len(found)}{path.suffix}"))
                found[key] = file, folders
        keys = path_fields.partitions([folders for _, folders in found.values()])
        yield [
            replace(file, fields=own) for (file, _), own in zip(found.values(), keys, strict=True)
        ]


def _local_input(path: Path, copy: Path) -> Input:
    standard = path == _STANDARD
    if path.is_file() and not standard:
        return Input(path, str(path))
    with sys.stdin.buffer if standard else path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file, 1 << 20)
    return Input(copy, "standard input" if standard else str(path), piped=True)


def _remote_input(
    tree: RemoteTree, path: Path, beside: Callable[[Path], Path], checked: bool
) -> Input:
    if (entry := tree.entry(path)) is None:
        raise CurateError(f"{tree.label(path)}: no such file")
    if tree.exists(beside(path)):
        tree.readable(beside(path))
    copy = tree.copy_path(path)
    export = manifest.beside(copy) if checked else None
    sums = {shard.name: shard.sha256 for shard in export.files} if export else {}
    return Input(copy, entry.url, remote=entry, sha256=sums.get(path.name))


def _named(tree: Tree, name: str, options: ReadOptions) -> dict[Path, tuple[str, ...]]:
    """Map each file that a name stands for to those of its folders that may be partitions."""
    if name == "-":
        return {_STANDARD: ()}
    pattern = tree.pattern(name)
    matches = tree.matches(pattern)
    unfinished.refuse_named(tree, pattern, matches)
    if not matches:
        raise CurateError(f"{name}: no such file")
    wild = next((n for n, part in enumerate(pattern.parts) if WILDCARD.search(part)), sys.maxsize)
    listed = {match: _files(tree, match) for match in matches}
    every = {file for files in listed.values() for file in files}
    working = {file for file in every if _is_working(file, set(pattern.parts))}
    single = [match for match in matches if listed[match] == [match] and match not in working]
    current = set(table_folders.live(tree, single, whole_folder=False))
    working |= set(single) - current
    found: dict[Path, tuple[str, ...]] = {}
    for match, files in listed.items():
        files = [file for file in files if file not in working]
        top = min(wild, len(match.parts) - 1)
        if not tree.is_folder(match):
            # A shell may have expanded a glob, so a file keeps the partitions right above it.
            while top > 0 and "=" in match.parts[top - 1]:
                top -= 1
        elif files or match == pattern:
            files = _folder_data(tree, match, files, options)
        for file in files:
            found.setdefault(file, file.parts[max(top, 0) : -1])
    if working:
        count, first = counted(len(working), "working file"), tree.label(min(working))
        note(f"{name}: left out {count}, such as {first}")
    return found


def _files(tree: Tree, path: Path) -> list[Path]:
    if path.suffix == manifest.SUFFIX and isinstance(tree, RemoteTree):
        export = manifest.read(tree.readable(path))
        if export.tokenizer is not None:
            raise CurateError(f"{tree.label(path)} lists token ids, not text")
        return manifest.files(export, path, tree.exists)
    if path.suffix == manifest.SUFFIX:
        return manifest.checked_files(path)
    if not tree.is_folder(path):
        return [path]
    visible = [file for file in tree.inside(path, "**") if not tree.is_folder(file)]
    unfinished.refuse(tree, [file for file in visible if file.suffix == manifest.SUFFIX], "*")
    return [file for file in visible if not _is_about_data(tree, file)]


def _folder_data(tree: Tree, path: Path, files: list[Path], options: ReadOptions) -> list[Path]:
    keys = {file.with_suffix(".keys.jsonl") for file in files if file.suffix == ".idx"} & set(files)
    live = table_folders.live(tree, files, whole_folder=True)
    data, label = _data([file for file in live if file not in keys], options), tree.label(path)
    if keys and not any(map(format_by_name, data)):
        raise CurateError(f"{label} holds token ids, not text; export to .jsonl or .parquet")
    if not data:
        raise CurateError(f"{label} has no files of a known kind; --format says how to read them")
    if others := sorted(set(files) - set(data)):
        note(
            f"{label}: left out {counted(len(others), 'file')}, such as {tree.label(others[0])}; "
            "to load one, name it or choose its --format"
        )
    if len(formats := sorted(set(filter(None, map(format_by_name, data))))) > 1:
        note(f"{label}: reading {' and '.join(formats)} files alike; --format chooses one kind")
    return data


def _is_about_data(tree: Tree, file: Path) -> bool:
    if file.name == "state.json":
        return tree.exists(file.with_name("dataset_info.json"))
    # An export that was killed may leave links to files that it never published.
    if not tree.exists(file) and ".pg-curate" in os.path.realpath(file):
        return True
    return bool(_NOT_DATA.fullmatch(file.name))


def _is_working(file: Path, named: set[str]) -> bool:
    """Spark and Delta Lake keep files of their own in folders such as _temporary and _delta_log."""
    folders = {part for part in file.parent.parts if part[0] == "_" and "=" not in part} - named
    # Documents in a folder such as _posts are not among them.
    is_document = format_by_name(file) in (*DOCUMENT_FORMATS, None)
    return bool(folders) and ("_temporary" in folders or not is_document)


def _data(files: list[Path], options: ReadOptions) -> list[Path]:
    """Choose a folder's data. Beside files of records, texts and pages are notes about them."""
    named = {file: format_by_name(file) for file in files}
    present = Counter(named.values())
    as_text = options.split or options.separator
    records = _FORMATS.keys() - {"html"} - (set() if as_text else {"text"})
    documents = max(DOCUMENT_FORMATS, key=lambda kind: present[kind])
    choices = ({options.format} - {None}, records, set() if as_text else {documents})
    wanted = next((formats for formats in choices if any(present[f] for f in formats)), set())
    chosen = [
        file
        for file, kind in named.items()
        if kind in wanted or (kind is None and file.suffix.lower() in _COMPRESSED)
    ]
    return chosen or [file for file in files if options.format or as_text or not file.suffix]
