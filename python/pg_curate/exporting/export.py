"""`pg-curate export`: a relation as files for training, with a manifest that accounts for them."""

import tempfile
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from pg_curate import __version__, database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Selection
from pg_curate.errors import CurateError, describe
from pg_curate.exporting.query import Query
from pg_curate.files import manifest
from pg_curate.files.writers import Rows, writer_for


@dataclass(frozen=True)
class ExportOptions:
    shards: int = 1
    shuffle: int | None = None
    allow_changed: bool = False
    id_column: str | None = None
    text_column: str | None = None


def export(dsn: str | None, name: str, path: Path, options: ExportOptions) -> str:
    """Write the files and the manifest, and return a line that sums them up."""
    extension, write = writer_for(path)
    names = [path.name]
    if options.shards > 1:
        stem = path.name.removesuffix(extension)
        names = [f"{stem}-{n:05}-of-{options.shards:05}{extension}" for n in range(options.shards)]
    earlier = _earlier_files(path)
    for file in (path.with_name(shard) for shard in names if shard not in earlier):
        if file.exists() and file.stat().st_size:
            raise CurateError(f"{file} exists and is no earlier export; move it, or change PATH")

    with database.connect(dsn) as conn, database.snapshot(conn):
        relation = database.resolve(conn, name)
        steps = database.chain(conn, relation) if database.has_extension(conn) else []
        query = Query(relation, steps, options.id_column, options.text_column)
        operations = [_operation(conn, step, options.allow_changed) for step in steps]
        (total,) = database.one(
            conn, sql.SQL("SELECT count(*) FROM {}").format(relation.identifier)
        )
        if options.shards > max(total, 1):
            raise CurateError(f"cannot make {options.shards} shards of {counted(total, 'row')}")

        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pg-curate-", dir=path.parent) as folder:
            shards = []
            with query.rows(conn, options.shuffle) as source, progress("exporting", total) as bar:
                for number, shard in enumerate(names):
                    size = (total + len(names) - 1 - number) // len(names)
                    file = Path(folder, shard)
                    with file.open("wb") as stream:
                        write(stream, query.kinds, _take(source, size, bar))
                    shards.append(
                        manifest.Shard(shard, size, file.stat().st_size, manifest.sha256(file))
                    )
            record = manifest.Manifest(
                format=manifest.FORMAT,
                pg_curate_version=__version__,
                created_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
                relation=relation.label,
                rows=total,
                id_column=query.id_column,
                text_column=query.text_column,
                columns=query.types,
                shuffle_seed=options.shuffle,
                files=shards,
                operations=operations,
            )
            published = _publish(Path(folder), path, record, earlier)
    rows, files = counted(total, "row"), counted(len(names), "file")
    return f"exported {rows} of {relation.label} to {files}, listed in {published}"


def _take(rows: Rows, size: int, bar: Any) -> Rows:
    for row in islice(rows, size):
        yield row
        bar.update()
        size -= 1
    if size:
        raise CurateError("the relation gave fewer rows than it had counted")


def _check_source(conn: Connection, step: Selection, allow_changed: bool) -> dict[str, int] | None:
    """Return how the source has moved, or None if the caller may read only the output."""
    try:
        with conn.transaction():
            drift = database.drift(conn, step)
    except psycopg.errors.InsufficientPrivilege as error:
        if allow_changed:
            return None
        raise CurateError(
            f"cannot tell whether {step.source.label} has changed ({describe(error)}); "
            "--allow-changed exports without knowing"
        ) from None
    if any(drift.values()):
        counts = ", ".join(f"{drift[kind]:,} {kind}" for kind in ("changed", "missing", "new"))
        problem = f"{step.source.label} has changed since {step.output.label} was made ({counts})"
        if not allow_changed:
            raise CurateError(f"{problem}; run curate.refresh, or pass --allow-changed")
        note(f"{problem}; those rows are left out")
    return drift


def _operation(conn: Connection, step: Selection, allow_changed: bool) -> dict[str, Any]:
    return {
        "output": step.output.label,
        "source": step.source.label,
        "operation": step.operation,
        "arguments": step.arguments,
        "summary": step.summary,
        "created_at": step.created_at,
        "extension_version": step.extension_version,
        "icu_version": step.icu_version,
        "source_changes": _check_source(conn, step, allow_changed),
    }


def _earlier_files(path: Path) -> set[str]:
    listing = manifest.path_for(path)
    return {shard.name for shard in manifest.read(listing).files} if listing.exists() else set()


def _publish(folder: Path, path: Path, record: manifest.Manifest, earlier: set[str]) -> Path:
    """Replace an earlier export. While there is a manifest, its files are all there."""
    target = manifest.path_for(path)
    record.write(folder / target.name)
    target.unlink(missing_ok=True)
    for shard in record.files:
        (folder / shard.name).replace(path.with_name(shard.name))
    # Shards of another count would be read as more data.
    for name in earlier - {shard.name for shard in record.files}:
        if manifest.path_for(path.with_name(name)) == target:
            path.with_name(name).unlink(missing_ok=True)
    (folder / target.name).replace(target)
    return target
