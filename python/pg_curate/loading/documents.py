"""`pg-curate load`: readies the table, and sees the files through."""

from collections.abc import Iterator
from contextlib import suppress

import psycopg
from psycopg import sql

from pg_curate import database
from pg_curate.console import counted, note, progress
from pg_curate.database import Connection, Relation
from pg_curate.errors import CurateError
from pg_curate.files.downloads import Downloads, discard
from pg_curate.files.paths import Input, inputs
from pg_curate.loading import jobs, ledger, splits, table
from pg_curate.loading.column_types import column_types
from pg_curate.loading.fields import LoadOptions
from pg_curate.loading.ledger import Counts, Pending
from pg_curate.loading.one_file import Destination, NeedsWiderColumn
from pg_curate.loading.turns import turn


def load(dsn: str | None, name: str, patterns: list[str], options: LoadOptions) -> str:
    """Load the files into the table `name`, and return a line that sums it up."""
    with (
        database.connect(dsn) as conn,
        inputs(patterns, options.read) as found,
        Downloads(ahead=options.jobs + 1) as fetch,
    ):
        files = splits.choose(found, options)
        # After waiting for its turn, a load must see what the other one committed.
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        with turn(conn, database.parse_name(conn, name)[-1]):
            existing = database.find(conn, name)
            to = _prepare(conn, name, existing, files, options, fetch)
        try:
            return _load_files(conn, dsn, to, files, options, fetch)
        except BaseException:
            if existing is None:
                _drop_if_empty(conn, to)
            raise


def _prepare(
    conn: Connection,
    name: str,
    relation: Relation | None,
    files: list[Input],
    options: LoadOptions,
    fetch: Downloads,
) -> Destination:
    guessed: frozenset[str] = frozenset()
    if relation is None:
        types = column_types(conn, files, options, fetch)
        relation = table.create(conn, name, types)
        guessed = frozenset(types) - {"text", "meta", *options.constants}
    relation.require("id", "text", *options.constants)
    if options.id_prefix and relation.columns["id"] not in ("text", "character varying"):
        raise CurateError(
            f"--id-prefix needs a key of type text; first run "
            f"ALTER TABLE {relation.label} ALTER id TYPE text"
        )
    wanted = filter(None, (*options.columns, options.file_column))
    if any({c, c.rpartition(".")[2]}.isdisjoint(relation.columns) for c in wanted):
        guessed |= _add_columns(conn, relation, column_types(conn, files, options, fetch), options)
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
    new = [
        column
        for column in types
        if column in {*asked, options.file_column} and column not in relation.columns
    ]
    for column in new:
        table.add_column(conn, relation, column, types[column])
        if not table.is_empty(conn, relation):
            note(f'added the column "{column}"; earlier rows have NULL there, and keep their meta')
    return frozenset(new)


def _load_files(
    conn: Connection,
    dsn: str | None,
    to: Destination,
    files: list[Input],
    options: LoadOptions,
    fetch: Downloads,
) -> str:
    candidates, todo = ledger.pending(conn, to.ledger, files, options, fetch)
    total, said = Counts(), set()
    taken: list[Pending] = []
    done: set[Input] = set()

    def rest() -> Iterator[Pending]:
        yield from [file for file in taken if file.input not in done]
        for file in todo:
            taken.append(file)
            yield file

    while sizes := [file.size for file in candidates if file not in done]:
        try:
            with progress("loading", sum(sizes), "B") as bar:
                if options.jobs > 1 and len(sizes) > 1:
                    results = jobs.at_once(conn, dsn, to, rest(), options, bar.update)
                else:
                    results = jobs.in_turn(conn, to, rest(), options, bar.update)
                for file, counts, notes in results:
                    done.add(file.input)
                    discard(file.input)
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
    if total.blank_pages:
        parts.append(f"left out {counted(total.blank_pages, 'page')} without a main text")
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
