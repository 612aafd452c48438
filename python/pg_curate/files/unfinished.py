"""An export whose files are still being moved to their places is whole only by its manifest."""

from fnmatch import fnmatchcase
from pathlib import Path

from pg_curate.errors import CurateError
from pg_curate.files import manifest
from pg_curate.files.trees import WILDCARD, Tree


def refuse_named(tree: Tree, pattern: Path, matches: list[Path]) -> None:
    """Refuse a name or a glob that stands for files of such an export, even if none is there."""
    if matches != [pattern] and WILDCARD.search(str(pattern)):
        refuse(tree, tree.matches(pattern.with_name(f"*{manifest.SUFFIX}")), pattern.name)
    elif not tree.is_folder(pattern) and tree.exists(beside := manifest.path_for(pattern)):
        refuse(tree, [beside], "*")


def refuse(tree: Tree, manifests: list[Path], wanted: str) -> None:
    for path in manifests:
        try:
            export = manifest.read(tree.readable(path))
        except (CurateError, OSError):
            continue  # Other programs write manifests too.
        if export.staged_in and any(fnmatchcase(name, wanted) for name in export.names()):
            raise CurateError(
                f"an export has not finished moving its files; name {tree.label(path)}, "
                "which finds them all, or export again"
            )
