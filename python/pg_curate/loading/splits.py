"""Keeps a data set's test and validation files out of a corpus, unless they are asked for."""

from dataclasses import replace

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.files import path_fields
from pg_curate.files.paths import Input, format_by_name
from pg_curate.loading.fields import LoadOptions


def choose(files: list[Input], options: LoadOptions) -> list[Input]:
    """Return the files of the chosen splits. If there are several, rows get the field "split"."""
    wanted = set(options.dataset_splits)
    if not files:
        raise CurateError("no file is left to load")
    # These have the names of documents, such as test_parser.py.
    if not wanted and (
        options.read.split == "file" or all(format_by_name(f.path) == "html" for f in files)
    ):
        return files
    marks = splits = path_fields.splits([file.address for file in files])
    if wanted and not any(marks):
        splits = [path_fields.split_of(file.address) for file in files]
    present = set(filter(None, splits))
    names = ", ".join(sorted(present) + ["unnamed"] * (None in splits))
    if not wanted and present - {"train"}:
        raise CurateError(
            f"the files are of several splits ({names}); choose with --dataset-split NAME, "
            'which may be repeated or be "all"'
        )
    if absent := wanted - present - {"all"}:
        raise CurateError(f'no file is of the split "{min(absent)}"; the splits are: {names}')
    chosen = [
        replace(file, fields={"split": mark} | file.fields) if mark else file
        for file, mark, split in zip(files, marks, splits, strict=True)
        if split in wanted or "all" in wanted or not wanted
    ]
    if len(chosen) < len(files):
        note(f"left out {counted(len(files) - len(chosen), 'file')} of other splits")
    return chosen
