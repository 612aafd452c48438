"""The documents' table, and the two small ones beside it that belong to the caller as well.

TABLE_loads has a row for each file, committed with the file's documents. TABLE_rejects has what
--skip-bad left out. A comment marks both, so that a table of the user's is never taken for one.
"""

import json
from dataclasses import replace

from psycopg import sql

from pg_curate import database
from pg_curate.database import Connection, Relation, one
from pg_curate.errors import CurateError
from pg_curate.loading.values import INTEGER_BITS

_SIDE_TABLES = {
    "loads": """
        path text NOT NULL, bytes bigint NOT NULL, modified_ns bigint, checksum uuid NOT NULL,
        copy integer NOT NULL, rows bigint NOT NULL, repaired bigint NOT NULL,
        rejected bigint NOT NULL, options jsonb NOT NULL,
        loaded_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (checksum, copy)""",
    "rejects": "path text NOT NULL, line bigint NOT NULL, problem text NOT NULL, content text",
}


def create(conn: Connection, name: str, types: dict[str, str]) -> Relation:
    """Make the table. Each of `types` must be a name that PostgreSQL itself printed."""
    has_lz4, workers = one(
        conn,
        """SELECT 'lz4' = ANY (enumvals), current_setting('max_worker_processes')::integer
           FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression'""",
    )
    extras = {"id": "PRIMARY KEY"} | dict.fromkeys(("text", "meta"), "COMPRESSION lz4" * has_lz4)
    columns = [
        sql.SQL("{} {}").format(sql.Identifier(column), sql.SQL(f"{kind} {extras.get(column, '')}"))
        for column, kind in types.items()
    ]
    # The planner sizes a parallel scan by the heap, where long documents leave only a pointer.
    conn.execute(
        sql.SQL("CREATE TABLE {} ({}) WITH (parallel_workers = {})").format(
            sql.Identifier(*database.parse_name(conn, name)),
            sql.SQL(", ").join(columns),
            min(workers, 1024),
        )
    )
    return database.resolve(conn, name)


def known_type(conn: Connection, name: str) -> str:
    """Return the server's own spelling of a type that a manifest names, or "text"."""
    return str(one(conn, "SELECT pg_catalog.to_regtype(%s)::text", [name])[0] or "text")


def side_table(conn: Connection, table: Relation, kind: str, create: bool) -> Relation | None:
    """Return TABLE_loads or TABLE_rejects, making it first if asked."""
    short = f"{table.name}_{kind}"
    if len(short.encode()) > 63:
        if not create:
            return None
        raise CurateError(f'the name "{table.name}" leaves no room for "_{kind}" in 63 bytes')
    identifier = sql.Identifier(table.schema, short)
    mark = json.dumps({"pg_curate": kind, "format": 1})
    side = database.find(conn, identifier.as_string(conn))
    if side is None and create:
        conn.execute(
            sql.SQL("CREATE TABLE {} ({})").format(identifier, sql.SQL(_SIDE_TABLES[kind]))
        )
        conn.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(identifier, mark))
        side = database.find(conn, identifier.as_string(conn))
    if side and one(conn, "SELECT pg_catalog.obj_description(%s, 'pg_class')", [side.oid]) != (
        mark,
    ):
        if not create:
            return None
        raise CurateError(f"the loader needs the name {side.label}, but did not make that table")
    if side and kind == "rejects":
        _allow_deletes(conn, side)
    return side


def _allow_deletes(conn: Connection, keyless: Relation) -> None:
    """A table without a key needs a replica identity, or a publication forbids DELETE on it."""
    query = """SELECT relreplident = 'd' AND pg_catalog.pg_has_role(relowner, 'USAGE')
               FROM pg_catalog.pg_class WHERE oid = %s"""
    if one(conn, query, [keyless.oid])[0]:
        conn.execute(sql.SQL("ALTER TABLE {} REPLICA IDENTITY FULL").format(keyless.identifier))


def add_column(conn: Connection, table: Relation, column: str, kind: str) -> None:
    statement = sql.SQL("ALTER TABLE {} ADD {} {}")
    conn.execute(statement.format(table.identifier, sql.Identifier(column), sql.SQL(kind)))


def current(conn: Connection, table: Relation) -> Relation:
    """Read the columns again, since another load may have added or widened one."""
    query = """SELECT attname, pg_catalog.format_type(atttypid, NULL) FROM pg_catalog.pg_attribute
               WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
    columns: dict[str, str] = dict(conn.execute(query, [table.oid]).fetchall())
    if not columns:
        raise CurateError(f"{table.label} was dropped while it was being loaded")
    return replace(table, columns=columns)


def is_empty(conn: Connection, table: Relation) -> bool:
    # Citus cannot plan a subquery that selects no columns.
    query = sql.SQL("SELECT 1 FROM {} LIMIT 1").format(table.identifier)
    return conn.execute(query).fetchone() is None


def defaults(conn: Connection, table: Relation) -> dict[str, bool]:
    """Map each column that the server can fill to whether only the server may."""
    query = """SELECT attname, attgenerated <> '' FROM pg_catalog.pg_attribute
               WHERE attrelid = %s AND (atthasdef OR attidentity <> '')"""
    return dict(conn.execute(query, [table.oid]).fetchall())


def next_number(conn: Connection, table: Relation, prefix: str) -> int:
    """Return the first number above all that follow `prefix` in the table's ids."""
    query = "SELECT max(id) FROM {0}"
    if table.columns["id"] not in INTEGER_BITS:
        query = """SELECT max(substr(id::text, {2})::bigint) FROM {0}
                   WHERE starts_with(id::text, {1}) AND substr(id::text, {2}) ~ '^[0-9]{{1,18}}$'"""
    highest = one(conn, sql.SQL(query).format(table.identifier, prefix, len(prefix) + 1))[0]
    return int(highest or 0) + 1
