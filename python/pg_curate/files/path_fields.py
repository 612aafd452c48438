"""The fields that files carry in their paths: the keys of partitions, and the split."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pg_curate.files.records import Record

_SPLIT = re.compile(r"(?<![a-z])(train|test|validation|valid|val|dev|eval)(?:ing)?(?![a-z])")


def partitions(paths: Sequence[Path]) -> list[Record]:
    """Read folders such as lang=en, as Hive, Spark and Arrow write them."""
    if not any("=" in str(path.parent) for path in paths):
        return [{} for _ in paths]
    from pyarrow import dataset, fs  # Arrow is slow to import.

    options = dataset.FileSystemFactoryOptions(partitioning=dataset.HivePartitioning.discover())
    names = [str(path).encode(errors="replace").decode() for path in paths]
    # No file is opened, so the format is of no account.
    found = dataset.FileSystemDatasetFactory(
        fs.LocalFileSystem(), names, dataset.IpcFileFormat(), options
    )
    keys = dataset.HivePartitioning(found.inspect(fragments=0))
    return [dataset.get_partition_keys(keys.parse(name)) for name in names]


def splits(paths: Sequence[Path]) -> list[str | None]:
    """Name each file's split, such as "test", unless all are of the same one."""
    whole = [os.path.abspath(path) for path in paths]
    shared = len(os.path.commonpath(whole)) if whole else 0
    # A partition such as topic=dev says nothing of splits.
    own = (re.sub("[^/]*=[^/]*", "", path[shared:].lower()) for path in whole)
    found = [(_SPLIT.findall(path) or [None])[-1] for path in own]
    return found if len(set(found)) > 1 else [None] * len(found)
