"""`pg-curate load`: readies the table, and sees the files through."""

from contextlib import suppress
from dataclasses import replace

import psycopg
from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError
from pg_curate.files import path_fields
from pg_curate.files.paths import Input, inputs
from pg_curate.loading import fields, jobs, ledger, table, values
from pg_curate.loading.fields import ABSENT, LoadOptions
from pg_curate.loading.ledger import Counts
from pg_curate.loading.one_file import Destination, NeedsWiderColumn, survey
from pg_curate.loading.turns import turn


def load(dsn: str | None, name: str, patterns: list[str], options: LoadOptions) -> str:
    """Load the files into the table `name`, and return a line that sums it up."""
    with database.connect(dsn) as conn, inputs(patterns, options.read) as found:
        files = _with_splits(found, options)
        # After waiting for its turn, a load must see what the other one committed.
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        with turn(conn, database.parse_name(conn, name)[-1]):
            existing = database.find(conn, name)
            to = _prepare(conn, name, existing, files, options)
        try:
            return _load_files(conn, dsn, to, files, options)
        except BaseException:
            if existing is None:
                _drop_if_empty(conn, to)
            raise


def _with_splits(files: list[Input], options: LoadOptions) -> list[Input]:
    """Mark the rows of test.jsonl where they join those of train.jsonl."""
    if options.read.split == "file":
        return files  # These are the names of documents, such as test_parser.py.
    splits = path_fields.splits([file.path for file in files])
    if names := sorted(set(filter(None, splits))):
        note(f'the files are of several splits ({", ".join(names)}), so rows get the field "split"')
    return [
        replace(file, fields={"split": split} | file.fields) if split else file
        for file, split in zip(files, splits, strict=True)
    ]


def _prepare(
    conn: Connection, name: str, relation: Relation | None, files: list[Input], options: LoadOptions
) -> Destination:
    guessed: frozenset[str] = frozenset()
    if relation is None:
        types = _column_types(conn, files, options)
        relation = table.create(conn, name, types)
        guessed = frozenset(types) - {"text", "meta", *options.constants}
    relation.require("id", "text", *options.constants)
    if options.id_prefix and relation.columns["id"] not in ("text", "character varying"):
        raise CurateError(
            f"--id-prefix needs a key of type text; first run "
            f"ALTER TABLE {relation.label} ALTER id TYPE text"
        )
    if any({c, c.rpartition(".")[2]}.isdisjoint(relation.columns) for c in options.columns):
        guessed |= _add_columns(conn, relation, _column_types(conn, files, options), options)
        relation = table.current(conn, relation)

    loads = table.side_table(conn, relation, "loads", create=True)
    rejects = table.side_table(conn, relation, "rejects", create=options.skip_bad)
    assert loads is not None
    if table.is_empty(conn, relation):
        # The table was dropped or emptied since, so what these remember is gone.
        for side in filter(None, (loads, rejects)):
            conn.execute(sql.SQL("DELETE FROM {}").format(side.identifier))
    return Destination(relation, loads, rejects, table.defaults(conn, relation), guessed)


def _add_columns(
    conn: Connection, relation: Relation, types: dict[str, str], options: LoadOptions
) -> frozenset[str]:
    asked = {name if name in types else name.rpartition(".")[2] for name in options.columns}
    new = [column for column in types if column in asked and column not in relation.columns]
    for column in new:
        table.add_column(conn, relation, column, types[column])
        if not table.is_empty(conn, relation):
            note(f'added the column "{column}"; earlier rows have NULL there, and keep their meta')
    return frozenset(new)


def _column_types(conn: Connection, files: list[Input], options: LoadOptions) -> dict[str, str]:
    types = {"id": "text" if options.id_prefix else "bigint", "text": "text", "meta": "jsonb"}
    surveys = (survey(file, options) for file in files)
    first = next((found for found in surveys if found.sample), None)
    if first is None:
        return types | dict.fromkeys([*options.columns, *options.constants], "text")
    for name in options.columns:
        if not fields.spelled(first.sample, name):
            raise fields.no_such_field(first.sample, name)
    exported = first.export.columns if first.export else {}
    for column, name in {"id": first.fields.id or "", **first.fields.columns}.items():
        found = [v for record in first.sample if (v := fields.lookup(record, name)) is not ABSENT]
        if column == "id" and options.id_prefix:
            continue
        if name in exported and column != "meta":
            types[column] = table.known_type(conn, exported[name])
        elif column not in types:
            types[column] = values.infer(found)
        elif column == "id" and name and first.format != "csv":
            # CSV has only strings. There the ids start as numbers, and widen if they must.
            types["id"] = "text" if any(isinstance(value, str) for value in found) else "bigint"
    return types | dict.fromkeys(options.constants, "text")


def _load_files(
    conn: Connection, dsn: str | None, to: Destination, files: list[Input], options: LoadOptions
) -> str:
    todo = ledger.pending(conn, to.ledger, files, options)
    total, done, said = Counts(), set(), set()
    while rest := [file for file in todo if file not in done]:
        try:
            with progress("loading", sum(file.bytes for file in rest), "B") as bar:
                if options.jobs > 1 and len(rest) > 1:
                    results = jobs.at_once(conn, dsn, to, rest, options, bar.update)
                else:
                    results = jobs.in_turn(conn, to, rest, options, bar.update)
                for file, counts, notes in results:
                    done.add(file)
                    total.add(counts)
                    for text in [text for text in notes if text not in said]:
                        note(f"{file.input.label}: {text}")
                    said.update(notes)
            break
        except NeedsWiderColumn as need:
            _widen(conn, to.table, *need.args)
    if total.rows:
        conn.execute(sql.SQL("ANALYZE {}").format(to.table.identifier))

    rows, count = counted(total.rows, "row"), counted(len(done), "file")
    parts = [f"loaded {rows} from {count} into {to.table.label}"]
    if len(done) < len(files):
        parts.append(f"skipped {counted(len(files) - len(done), 'file')} already loaded")
    if total.repaired:
        parts.append(
            f"repaired {counted(total.repaired, 'row')} with U+FFFD for NUL or invalid Unicode "
            "(if the file is not UTF-8, load it with --encoding)"
        )
    if total.rejected and to.rejects:
        parts.append(f"saved {counted(total.rejected, 'reject')} in {to.rejects.label}")
    return "; ".join(parts)


def _widen(conn: Connection, relation: Relation, column: str, kind: str) -> None:
    statement = sql.SQL("ALTER TABLE {0} ALTER {1} TYPE {2} USING {1}::{2}")
    with turn(conn, relation.name):
        conn.execute(statement.format(relation.identifier, sql.Identifier(column), sql.SQL(kind)))


def _drop_if_empty(conn: Connection, to: Destination) -> None:
    """Leave no table whose columns were chosen for a command that failed."""
    with suppress(psycopg.Error), conn.transaction():
        conn.execute(sql.SQL("LOCK TABLE {}").format(to.table.identifier))
        if table.is_empty(conn, to.table):
            for made in filter(None, (to.table, to.ledger, to.rejects)):
                conn.execute(sql.SQL("DROP TABLE {}").format(made.identifier))
