"""`pg-curate export`: a relation as files for training, with a manifest that accounts for them."""

from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg

from pg_curate import __version__, database
from pg_curate.console import counted, note, progress, waiting
from pg_curate.database import Connection, Selection
from pg_curate.errors import CurateError, describe
from pg_curate.exporting.destination import Destination
from pg_curate.exporting.formats import Format, format_for
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.files import manifest
from pg_curate.files.writers import Rows


def export(dsn: str | None, name: str, path: Path, options: ExportOptions) -> str:
    """Write the files and the manifest, and return a line that sums them up."""
    form = format_for(path, options)
    destination = Destination(path, form.endings, options.shards)
    with database.connect(dsn) as conn, database.reading(conn, name) as relation:
        steps = database.chain(conn, relation) if database.has_extension(conn) else []
        if options.find_facts:
            database.require_current(conn)
        query = Query(relation, steps, options, form.columns)
        with destination.reserved():
            operations = [_operation(conn, step, options.allow_changed) for step in steps]
            with waiting(f"counting the rows of {relation.label}"):
                distinct, total = query.count(conn)
            if options.shards > max(total, 1):
                raise CurateError(f"cannot make {options.shards} shards of {counted(total, 'row')}")
            # In order of key, copies would lie side by side.
            seed = 0 if options.shuffle is None and total > distinct else options.shuffle
            with progress("exporting", total) as bar, query.rows(conn, seed) as rows:
                files = _write(form, destination.shards, query, rows, total, bar)
            record = manifest.Manifest(
                format=manifest.FORMAT,
                pg_curate_version=__version__,
                created_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
                relation=relation.label,
                rows=total,
                id_column=query.id_column,
                text_column=query.text_column,
                columns=query.types,
                shuffle_seed=seed,
                files=files,
                operations=operations,
                distinct_rows=distinct if total > distinct else None,
                **form.finish(),
            )
            destination.publish(record)
    if options.find_facts and total and not query.rows_with_facts:
        note("warning: curate.find_facts found no fact; it looks for numbers and capitalised names")
    nested = [name for name, kind in query.kinds.items() if kind == "json" or kind.endswith("[]")]
    if nested and options.shards > 1 and not path.name.lower().endswith((".parquet", ".bin")):
        note(
            f"datasets.load_dataset will not open these files if the shape of "
            f"{' or '.join(nested)} differs between them; for it, export to Parquet"
        )
    return f"{_summary(record)}, listed in {destination.manifest}"


def _summary(record: manifest.Manifest) -> str:
    line = f"exported {counted(record.rows, 'row')} of {record.relation}"
    if record.distinct_rows is not None:
        line += f" ({record.rows - record.distinct_rows:,} of them further copies)"
    if record.tokens is not None:
        line += f" as {counted(record.tokens, 'token')}"
    return f"{line} to {counted(len(record.files), 'file')}"


def _write(
    form: Format, shards: list[list[Path]], query: Query, rows: Rows, total: int, bar: Any
) -> list[manifest.Shard]:
    written = []
    for number, files in enumerate(shards):
        size = (total + len(shards) - 1 - number) // len(shards)
        tokens = form.write(files, query, _take(rows, size, bar))
        entries = [
            manifest.Shard(file.name, size, file.stat().st_size, manifest.sha256(file))
            for file in files
        ]
        entries[0].tokens = tokens
        written += entries
    return written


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
        with conn.transaction(), waiting(f"checking {step.output.label} against its source"):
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
