"""Connections, relation names, and the chain of operations behind a selection."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import TupleRow, class_row

from pg_curate import __version__
from pg_curate.errors import CurateError

Connection = psycopg.Connection[TupleRow]


@dataclass(frozen=True)
class Relation:
    """A table or view that exists."""

    oid: int
    schema: str
    name: str
    label: str
    """The name as PostgreSQL prints it, for messages and for casts to regclass."""
    columns: dict[str, str]
    """Each column's type, such as "bigint" or "int4multirange", in table order."""
    kind: str = "r"
    """As pg_class.relkind has it: "r" for a table, "v" for a view."""

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)

    def require(self, *names: str) -> None:
        """Fail, listing the columns, unless all of `names` are among them."""
        for name in names:
            if name not in self.columns:
                found = ", ".join(self.columns)
                raise CurateError(f'{self.label} has no column "{name}"; its columns are {found}')

    def require_text(self, name: str) -> None:
        self.require(name)
        if self.columns[name] not in ("text", "character varying"):
            raise CurateError(f'column "{name}" of {self.label} is {self.columns[name]}, not text')


@dataclass(frozen=True)
class Effect:
    """Something that a step does to its source's rows. docs/architecture.md has the kinds."""

    kind: str
    columns: list[str]
    """Of the step's decisions."""
    target: str | None
    """The column of the view that it adds or edits, or None for the text."""


@dataclass(frozen=True)
class Selection:
    """One row of curate.chain."""

    output: Relation
    decisions: Relation
    source: Relation
    operation: str
    arguments: dict[str, Any] | None
    """Like `summary`, None if the caller may not read the step."""
    summary: dict[str, Any] | None
    created_at: str
    extension_version: str
    icu_version: str
    id_column: str
    text_column: str
    after: list[int]
    """The steps that feed this one, counted from 1: none for a table, and several for a UNION."""
    effects: list[Effect]

    @property
    def only_where(self) -> str | None:
        return (self.arguments or {}).get("only_where")

    def column(self, kind: str) -> str | None:
        """Return the first column of the step's effect of this kind on the text, if it has one."""
        found = (e.columns[0] for e in self.effects if e.kind == kind and e.target is None)
        return next(found, None)


def connect(dsn: str | None = None) -> Connection:
    """Connect in autocommit mode as psql does: by `dsn`, with PG* variables for the rest."""
    if dsn and "=" not in dsn and "://" not in dsn:
        dsn = psycopg.conninfo.make_conninfo(dbname=dsn)
    return psycopg.connect(
        dsn or "",
        autocommit=True,
        client_encoding="utf8",
        fallback_application_name="pg-curate",
        # Behind a pooler, a prepared statement stays on a connection that others go on to use.
        prepare_threshold=None,
    )


def one(conn: Connection, query: sql.Composed | str, params: Any = None) -> TupleRow:
    """Return the row of a query that always has one."""
    row = conn.execute(query, params).fetchone()
    assert row is not None
    return row


def parse_name(conn: Connection, name: str) -> list[str]:
    """Split `[schema.]name` by SQL's rules. What SQL cannot read is one literal name."""
    try:
        with conn.transaction():
            parts: list[str] = one(conn, "SELECT pg_catalog.parse_ident(%s)", [name])[0]
    except psycopg.errors.InvalidParameterValue:
        parts = [name]
    if len(parts) > 2 or not all(0 < len(part.encode()) < 64 for part in parts):
        raise CurateError(f'"{name}" is not a name of the form [schema.]table, of 1 to 63 bytes')
    return parts


def find(conn: Connection, name: str) -> Relation | None:
    """Look a relation up on the search path. `name` is never run as SQL."""
    quoted = sql.Identifier(*parse_name(conn, name)).as_string(conn)
    (oid,) = one(conn, "SELECT pg_catalog.to_regclass(%s)::oid", [quoted])
    return None if oid is None else _relation(conn, oid)


def resolve(conn: Connection, name: str) -> Relation:
    """As `find`, for a relation that must exist."""
    relation = find(conn, name)
    if relation is None:
        raise CurateError(f'relation "{name}" does not exist')
    return relation


def has_extension(conn: Connection) -> bool:
    query = "SELECT EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pg_curate')"
    return bool(one(conn, query)[0])


def require_extension(conn: Connection) -> None:
    """Fail unless the database has the extension, and of this package's release."""
    query = "SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'pg_curate'"
    row = conn.execute(query).fetchone()
    if row is None:
        raise CurateError(f'database "{conn.info.dbname}" needs CREATE EXTENSION pg_curate')
    theirs, ours = (tuple(map(int, version.split(".")[:2])) for version in (row[0], __version__))
    if theirs != ours:
        raise CurateError(
            f'database "{conn.info.dbname}" has pg_curate {row[0]}, and this is {__version__}; '
            + ("run ALTER EXTENSION pg_curate UPDATE" if theirs < ours else "upgrade this package")
        )


def chain(conn: Connection, relation: Relation) -> list[Selection]:
    """Return the operations that lead to `relation`, source first. A plain table has none."""
    if relation.kind not in "vm":
        return []
    require_extension(conn)
    query = """
        SELECT output::oid, decisions::oid, source::oid, operation, arguments, summary,
               pg_catalog.to_jsonb(created_at), extension_version, icu_version,
               id_column, text_column, after, effects
        FROM curate.chain(%s::oid::regclass) ORDER BY step"""
    steps = []
    for output, decisions, source, *rest in conn.execute(query, [relation.oid]).fetchall():
        rest[-1] = [Effect(**effect) for effect in rest[-1]]
        relations = _relation(conn, output), _relation(conn, decisions), _relation(conn, source)
        steps.append(Selection(*relations, *rest))
    return steps


def drift(conn: Connection, step: Selection, earlier_verified: bool = False) -> dict[str, Any]:
    """Return the row of curate.verify: three counts of rows, and the list `stale_inputs`.

    `earlier_verified` says that no earlier step has a changed or missing row on this snapshot.
    """
    query = "SELECT pg_catalog.to_jsonb(v) FROM curate_internal.verify(%s::oid::regclass, %s) v"
    return dict(one(conn, query, [step.output.oid, earlier_verified])[0])


@contextmanager
def snapshot(conn: Connection, locking: Relation | None = None) -> Iterator[None]:
    """Make all queries see the same rows, whatever is written or refreshed meanwhile."""
    with conn.transaction():
        conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        conn.execute("SET LOCAL citus.propagate_set_commands = local")
        # Compiling a query over a chain of views costs more than it saves.
        conn.execute("SET LOCAL jit = off")
        conn.execute("SET LOCAL timezone = 'UTC'")
        # A view is read by its newest definition, whatever the snapshot. The lock reaches all
        # that the view reads, and the first query takes the snapshot only after it.
        if locking and locking.kind in "rpv":
            # Rights on columns alone allow no lock. A replace then gives a serialization error.
            with suppress(psycopg.errors.InsufficientPrivilege), conn.transaction():
                conn.execute(sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(locking.identifier))
        yield


@contextmanager
def reading(conn: Connection, name: str) -> Iterator[Relation]:
    """Yield a relation whose rows and definition stay those of one moment."""
    with snapshot(conn, resolve(conn, name)):
        yield resolve(conn, name)


def _relation(conn: Connection, oid: int) -> Relation:
    query = """
        SELECT c.oid, n.nspname AS schema, c.relname AS name, c.oid::regclass::text AS label,
               (SELECT coalesce(json_object_agg(attname, format_type(atttypid, NULL)
                                                ORDER BY attnum), '{}')
                FROM pg_catalog.pg_attribute
                WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
               c.relkind::text AS kind
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = %s"""
    return conn.cursor(row_factory=class_row(Relation)).execute(query, [oid]).fetchall()[0]
