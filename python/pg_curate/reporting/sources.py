"""What a whole chain kept of each source of documents."""

from dataclasses import dataclass
from itertools import dropwhile

from psycopg import sql

from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError

_SHOWN = 30
_USUAL = ("source", "topic", "domain", "dataset", "subset", "pile_set_name", "lang", "language")
_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Source:
    name: str | None
    rows_in: int
    rows_out: int
    bytes_in: int
    bytes_out: int
    groups: int
    """More than one in the last row, which sums those that are not shown."""


@dataclass(frozen=True)
class Sources:
    by: str
    rows: list[Source]


def by_source(conn: Connection, steps: list[Selection], by: str | None) -> Sources | None:
    """Compare the two ends of the chain, or of as much of it as the caller may read."""
    steps = list(dropwhile(lambda step: not _may_read(conn, step.source), steps))
    by = (by or _guess(conn, steps)) if steps else None
    if by is None:
        return None
    corpus, output = steps[0].source, steps[-1].output
    side = "SELECT {name} AS name, {kept} AS kept, octet_length({text}) AS bytes FROM {relation}"
    sides = (
        sql.SQL(side).format(
            name=_name(relation, by),
            kept=relation is output,
            text=sql.Identifier(step.text_column),
            relation=relation.identifier,
        )
        for relation, step in ((corpus, steps[0]), (output, steps[-1]))
    )
    query = sql.SQL("""
        SELECT min(name), sum(rows_in)::bigint, sum(rows_out)::bigint,
               sum(bytes_in)::bigint, sum(bytes_out)::bigint, count(*)
        FROM (
            SELECT *, row_number() OVER (ORDER BY bytes_out DESC, bytes_in DESC, name) AS place
            FROM (
                SELECT name, count(*) FILTER (WHERE NOT kept) AS rows_in,
                       count(*) FILTER (WHERE kept) AS rows_out,
                       coalesce(sum(bytes) FILTER (WHERE NOT kept), 0) AS bytes_in,
                       coalesce(sum(bytes) FILTER (WHERE kept), 0) AS bytes_out
                FROM ({sides}) sides GROUP BY name) totals) ranked
        GROUP BY least(place, {shown} + 1) ORDER BY min(place)""")
    rows = conn.execute(query.format(shown=_SHOWN, sides=sql.SQL(" UNION ALL ").join(sides)))
    found = [Source(*row) for row in rows]
    if by not in corpus.columns and [source.name for source in found] == [None]:
        raise CurateError(f'no row of {corpus.label} has a value for "{by}"')
    return Sources(by, found)


def _may_read(conn: Connection, relation: Relation) -> bool:
    query = "SELECT pg_catalog.has_table_privilege(%s::oid, 'SELECT')"
    return bool(one(conn, query, [relation.oid])[0])


def _name(corpus: Relation, by: str) -> sql.Composed:
    """`by` is a column, or a path into a JSON column."""
    if by in corpus.columns:
        return sql.SQL("{}::text").format(sql.Identifier(by))
    column, *path = by.split(".")
    if not path or corpus.columns.get(column) not in ("json", "jsonb"):
        found = ", ".join(corpus.columns)
        raise CurateError(f'{corpus.label} has no column "{by}"; its columns are {found}')
    return sql.SQL("{} #>> {}::text[]").format(sql.Identifier(column), path)


def _guess(conn: Connection, steps: list[Selection]) -> str | None:
    """Prefer what an operation grouped by, then a usual name, then any column of few values."""
    corpus = steps[0].source
    # A view of the user's own, within the chain, may have added or left out columns.
    columns = {n: kind for n, kind in corpus.columns.items() if n in steps[-1].output.columns}
    for step in reversed(steps):
        if (grouped := (step.arguments or {}).get("group_by")) in columns:
            return str(grouped)
    own = (steps[0].id_column, steps[0].text_column)
    texts = [name for name, kind in columns.items() if kind == "text" and name not in own]
    candidates = [name for name in _USUAL if name in columns]
    if columns.get("meta") in ("json", "jsonb"):
        candidates += [f"meta.{name}" for name in _USUAL]
    query = sql.SQL(
        "SELECT count(DISTINCT name), count(name) FROM (SELECT {} AS name FROM {} LIMIT {}) s"
    )
    for by in candidates + texts:
        found = conn.execute(query.format(_name(corpus, by), corpus.identifier, _SAMPLE_ROWS))
        distinct, present = found.fetchall()[0]
        if present and (by in candidates or distinct <= present / 10):
            return by
    return None
