"""`pg-curate export`: a relation as files for training, with a manifest that accounts for them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pg_curate import __version__, database, freshness, timeouts
from pg_curate.console import counted, note, progress, waiting
from pg_curate.database import Connection, Selection
from pg_curate.errors import CurateError
from pg_curate.exporting import shards
from pg_curate.exporting.destination import Destination
from pg_curate.exporting.folder import Folder
from pg_curate.exporting.formats import format_for, tokenizer_for
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import Query
from pg_curate.exporting.shards import ShardWriter
from pg_curate.files import manifest, remote


def export(dsn: str | None, name: str, path: str, options: ExportOptions) -> str:
    """Write the files and the manifest, and return a line that sums them up."""
    if remote.is_remote(path):
        remote.split(path)  # No message may repeat an address that holds a secret.
    tokenizer = tokenizer_for(path, options)
    with database.connect(dsn) as conn, database.reading(conn, name) as relation:
        timeouts.lift(conn, timeouts.IDLE)
        steps = database.chain(conn, relation) if database.has_extension(conn) else []
        if options.find_facts:
            database.require_extension(conn)
        query = Query(conn, relation, steps, options, for_tokens=tokenizer is not None)
        form = format_for(path, query, options, tokenizer)
        destination = _destination(path, form.endings)
        with destination.reserved():
            record = _write(conn, steps, query, ShardWriter(form, destination), options)
            destination.publish(record)
    _advise(path, query, record, options)
    return f"{_summary(record)}, listed in {destination.listed_in}"


def _destination(path: str, endings: list[str]) -> Destination:
    if not remote.is_remote(path):
        return Folder(path, endings)
    from pg_curate.exporting.bucket import Bucket  # Arrow is slow to import.

    return Bucket(path, endings)


def _write(
    conn: Connection,
    steps: list[Selection],
    query: Query,
    writer: ShardWriter,
    options: ExportOptions,
) -> manifest.Manifest:
    drifts = freshness.require_fresh(conn, steps, options.allow_changed)
    operations = list(map(_operation, steps, drifts))
    # Estimates for views and functions can be far too low.
    conn.execute("SET LOCAL enable_nestloop = off")
    distinct = total = None
    # Counting a chain costs nearly as much as reading it.
    if not steps or query.has_copies or (options.shards or options.jobs) > 1:
        with waiting(f"counting the rows of {query.relation.label}"):
            distinct, total = query.count(conn)
    count = options.shards or min(options.jobs, total or 1)
    if count > (total or 1):
        raise CurateError(f"cannot make {count} shards of {counted(total or 0, 'row')}")
    # In order of key, copies would lie side by side.
    seed = 0 if options.shuffle is None and total != distinct else options.shuffle
    expected = (steps[-1].summary or {}).get("rows_out") if total is None else total
    with progress("exporting", expected) as bar, query.rows(conn, seed) as rows:
        shown = rows if bar.disable else _shown(rows, bar)
        files, tally = shards.write(writer, count, options.jobs, shown, total)
    described: dict[str, Any] = {"id_column": query.id_column, "columns": query.types}
    return manifest.Manifest(
        format=manifest.FORMAT,
        pg_curate_version=__version__,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        relation=query.relation.label,
        rows=tally["rows"],
        text_column=query.text_column,
        shuffle_seed=seed,
        files=files,
        operations=operations,
        distinct_rows=None if total == distinct else distinct,
        **described | writer.form.finish(tally),
    )


def _shown(rows: Iterator[Any], bar: Any) -> Iterator[Any]:
    for row in rows:
        yield row
        bar.update()


def _advise(path: str, query: Query, record: manifest.Manifest, options: ExportOptions) -> None:
    if options.find_facts and record.rows and not query.rows_with_facts:
        note("warning: curate.find_facts found no fact; it looks for numbers and capitalised names")
    if record.distinct_rows is not None and path.endswith(".bin"):
        note(
            "warning: Megatron's --split would validate on copies of training rows; give it "
            "--train-data-path, and export a validation set apart, as sample's rest makes one"
        )
    nested = [name for name, kind in query.kinds.items() if kind == "json" or kind.endswith("[]")]
    if nested and len(record.files) > 1 and not path.lower().endswith((".parquet", ".bin")):
        note(
            f"datasets.load_dataset will not open these files if the shape of "
            f"{' or '.join(nested)} differs between them; for it, export to Parquet"
        )


def _summary(record: manifest.Manifest) -> str:
    line = f"exported {counted(record.rows, 'row')} of {record.relation}"
    if record.distinct_rows is not None:
        line += f" ({record.rows - record.distinct_rows:,} of them further copies)"
    if record.tokens is not None:
        line += f" as {counted(record.tokens, 'token')}"
    return f"{line} to {counted(len(record.files), 'file')}"


def _operation(step: Selection, drift: freshness.Drift | None) -> dict[str, Any]:
    arguments = step.arguments
    if arguments and isinstance(arguments.get("patterns"), dict):
        # A pattern may spell out the very names that it hides, and a manifest gets passed around.
        arguments = arguments | {"patterns": sorted(arguments["patterns"])}
    return {
        "output": step.output.label,
        "source": step.source.label,
        "operation": step.operation,
        "arguments": arguments,
        "summary": step.summary,
        "created_at": step.created_at,
        "extension_version": step.extension_version,
        "icu_version": step.icu_version,
        "source_changes": drift,
    }
