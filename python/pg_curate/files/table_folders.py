"""Folders in which another program keeps a table, with files that are no longer part of it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from pg_curate.errors import CurateError
from pg_curate.files.trees import Tree

_ADVICE = "write its rows to Parquet files with that table's own tools, and load those"


def live(tree: Tree, files: list[Path], whole_folder: bool) -> list[Path]:
    """Leave out what `datasets` no longer lists, and refuse what a table's log may have deleted.

    In a `whole_folder` that `datasets` saved, no other file is data either.
    """
    saved = cache(lambda folder: _saved_files(tree, folder))
    logged = cache(lambda folder: _logged_files(tree, folder))
    kept = []
    for file in files:
        listed = saved(file.parent)
        if (
            listed is not None
            and file.name not in listed
            and (whole_folder or file.suffix == ".arrow")
        ):
            continue
        whole = tree.absolute(file)
        for folder in whole.parents[:-1] if file.suffix == ".parquet" else ():
            if (names := logged(folder)) is not None and str(
                whole.relative_to(folder)
            ) not in names:
                raise CurateError(
                    f"{tree.label(file)} may hold rows that were deleted from the Delta Lake "
                    f"table {tree.label(folder)}; {_ADVICE}"
                )
        kept.append(file)
    return kept


def _saved_files(tree: Tree, folder: Path) -> set[str] | None:
    state = folder / "state.json"
    if not (tree.exists(state) and tree.exists(folder / "dataset_info.json")):
        return None
    try:
        shards = msgspec.json.decode(tree.readable(state).read_bytes())["_data_files"]
        names = {str(shard["filename"]) for shard in shards}
    except (msgspec.MsgspecError, KeyError, TypeError):
        raise CurateError(f"{tree.label(state)} does not list the data set's files") from None
    for name in sorted(names):
        if not tree.exists(folder / name):
            raise CurateError(f"{tree.label(state)} lists {name}, which is missing")
    return names


def _logged_files(tree: Tree, folder: Path) -> set[str] | None:
    """If this is a Delta Lake table, return the files that were added and never touched since."""
    if tree.exists(folder / ".hoodie") or (
        tree.exists(folder / "metadata") and tree.inside(folder / "metadata", "*.metadata.json")
    ):
        raise CurateError(
            f"{tree.label(folder)} is an Iceberg or Hudi table, whose files may hold deleted "
            f"rows; {_ADVICE}"
        )
    if not tree.exists(folder / "_delta_log"):
        return None
    paths: dict[str, set[str]] = {"add": set(), "remove": set()}
    for action in _actions(tree, folder / "_delta_log"):
        for kind in paths.keys() & action.keys():
            paths[kind].add(unquote(action[kind]["path"]))
    return paths["add"] - paths["remove"]


def _actions(tree: Tree, log: Path) -> Iterator[dict[str, Any]]:
    for commit in tree.inside(log, "*.json"):
        try:
            yield from msgspec.json.Decoder(dict).decode_lines(tree.readable(commit).read_bytes())
        except msgspec.MsgspecError as error:
            raise CurateError(f"{tree.label(commit)} is damaged: {error}") from None
