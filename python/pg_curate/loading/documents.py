"""`pg-curate load`: readies the table, and sees the files through."""

from contextlib import suppress
from dataclasses import replace

import psycopg
from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation, one
from pg_curate.errors import CurateError
from pg_curate.files.paths import Input, inputs
from pg_curate.loading import fields, jobs, ledger, table, values
from pg_curate.loading.fields import ABSENT, LoadOptions
from pg_curate.loading.ledger import Counts
from pg_curate.loading.one_file import Destination, NeedsWiderColumn, Survey, survey


def load(dsn: str | None, name: str, patterns: list[str], options: LoadOptions) -> str:
    """Load the files into the table `name`, and return a line that sums it up."""
    with database.connect(dsn) as conn, inputs(patterns) as files:
        _wait_for_other_loads(conn, name)
        existing = database.find(conn, name)
        with conn.transaction():
            to = _prepare(conn, name, existing, files, options)
        try:
            return _load_files(conn, dsn, to, files, options)
        except BaseException:
            if existing is None:
                _drop_if_empty(conn, to)
            raise


def _wait_for_other_loads(conn: Connection, name: str) -> None:
    """Two loads of one table would both number from the same id, and both load a new file."""
    key = "pg_catalog.hashtext('pg_curate.load'), pg_catalog.hashtext(%s)"
    last = database.parse_name(conn, name)[-1:]
    if not one(conn, f"SELECT pg_catalog.pg_try_advisory_lock({key})", last)[0]:
        note(f"waiting for another load into {name}")
        conn.execute(f"SELECT pg_catalog.pg_advisory_lock({key})", last)


def _prepare(
    conn: Connection, name: str, relation: Relation | None, files: list[Input], options: LoadOptions
) -> Destination:
    guessed: frozenset[str] = frozenset()
    if relation is None:
        surveys = (survey(file, options) for file in files)
        first = next((found for found in surveys if found.sample), None)
        types = _column_types(conn, first, options)
        relation = table.create(conn, name, types)
        guessed = frozenset(types) - {"text", "meta", *options.constants}
    relation.require("id", "text", *options.constants)
    if options.columns:
        spelled = (c if c in relation.columns else c.rpartition(".")[2] for c in options.columns)
        relation.require(*spelled)

    loads = table.side_table(conn, relation, "loads", create=True)
    rejects = table.side_table(conn, relation, "rejects", create=options.skip_bad)
    assert loads is not None
    if table.is_empty(conn, relation):
        # The table was dropped or emptied since, so what these remember is gone.
        for side in filter(None, (loads, rejects)):
            conn.execute(sql.SQL("DELETE FROM {}").format(side.identifier))
    return Destination(relation, loads, rejects, table.defaults(conn, relation), guessed)


def _column_types(conn: Connection, first: Survey | None, options: LoadOptions) -> dict[str, str]:
    types = {"id": "bigint", "text": "text", "meta": "jsonb"}
    if first is None:
        return types | dict.fromkeys([*options.columns, *options.constants], "text")
    for name in options.columns:
        if not fields.spelled(first.sample, name):
            raise fields.no_such_field(first.sample, name)
    exported = first.export.columns if first.export else {}
    for column, name in {"id": first.fields.id or "", **first.fields.columns}.items():
        found = [v for record in first.sample if (v := fields.lookup(record, name)) is not ABSENT]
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
        except NeedsWiderColumn as need:
            to = _widen(conn, to, *need.args)
    if total.rows:
        conn.execute(sql.SQL("ANALYZE {}").format(to.table.identifier))

    rows, count = counted(total.rows, "row"), counted(len(todo), "file")
    parts = [f"loaded {rows} from {count} into {to.table.label}"]
    if len(todo) < len(files):
        parts.append(f"skipped {counted(len(files) - len(todo), 'file')} already loaded")
    if total.repaired:
        parts.append(
            f"repaired {counted(total.repaired, 'row')} with U+FFFD for NUL or invalid Unicode "
            "(if the file is not UTF-8, load it with --encoding)"
        )
    if total.rejected and to.rejects:
        parts.append(f"saved {counted(total.rejected, 'reject')} in {to.rejects.label}")
    return "; ".join(parts)


def _widen(conn: Connection, to: Destination, column: str, kind: str) -> Destination:
    if to.table.columns[column] == kind:
        raise CurateError(f'a value does not fit column "{column}", of type {kind}')
    conn.execute(
        sql.SQL("ALTER TABLE {0} ALTER {1} TYPE {2} USING {1}::{2}").format(
            to.table.identifier, sql.Identifier(column), sql.SQL(kind)
        )
    )
    return replace(to, table=replace(to.table, columns=to.table.columns | {column: kind}))


def _drop_if_empty(conn: Connection, to: Destination) -> None:
    """Leave no table whose columns were chosen for a command that failed."""
    with suppress(psycopg.Error), conn.transaction():
        conn.execute(sql.SQL("LOCK TABLE {}").format(to.table.identifier))
        if table.is_empty(conn, to.table):
            for made in filter(None, (to.table, to.ledger, to.rejects)):
                conn.execute(sql.SQL("DROP TABLE {}").format(made.identifier))
