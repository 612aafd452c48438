"""Finds what names a document's source, and the largest sources."""

from dataclasses import dataclass, field

from psycopg import sql

from pg_curate.database import Connection, Relation, Selection, one
from pg_curate.errors import CurateError
from pg_curate.reporting.privacy import Privacy

_SHOWN = 30
_USUAL = ("source", "topic", "domain", "dataset", "subset", "pile_set_name", "lang", "language")
_SAMPLE_ROWS = 2000


@dataclass
class Grouping:
    """Gives each row a place: that of its source in `names`, or the next one for all others."""

    chain: list[Selection]
    by: str | None
    """A column, or a path into a JSON column."""
    names: list[str | None] = field(default_factory=list)
    others: int = 0
    _places: dict[str | None, int] = field(default_factory=dict)

    def added_by(self) -> tuple[Selection, str] | None:
        """Return the step that adds the column, and where its decisions hold that."""
        for step in self.chain:
            for effect in step.effects:
                if effect.kind == "adds_column" and effect.target == self.by:
                    return step, effect.columns[0]
        return None

    def name(self, relation: Relation) -> sql.Composable | None:
        """Return SQL for the source of a row of `rows`, if the relation has one."""
        if self.by in relation.columns:
            return sql.SQL("r.{}::text").format(sql.Identifier(self.by))
        if added := self.added_by():
            return sql.SQL("d.{}::text").format(sql.Identifier(added[1]))
        column, *path = (self.by or "").split(".")
        if path and relation.columns.get(column) in ("json", "jsonb"):
            return sql.SQL("(r.{} #>> {}::text[])").format(sql.Identifier(column), path)
        return None

    def rows(self, step: Selection, relation: Relation) -> sql.Composable:
        """Return a FROM list, in which rows before a step have the column that it adds."""
        rows = sql.SQL("{} r").format(relation.identifier)
        if self.by not in relation.columns and (added := self.added_by()):
            decisions = added[0].decisions
            # A view of the user's own may have given the key another type.
            cast = "" if decisions.columns["id"] == relation.columns[step.id_column] else "::text"
            join = sql.SQL(f" LEFT JOIN {{}} d ON d.id{cast} = r.{{}}{cast}")
            return rows + join.format(decisions.identifier, sql.Identifier(step.id_column))
        return rows

    def place(self, relation: Relation) -> sql.Composable:
        if (name := self.name(relation)) is None:
            return sql.SQL("0::integer")
        place = "coalesce(({places}::integer[])[array_position({names}::text[], {name})], {others})"
        return sql.SQL(place).format(
            places=list(self._places.values()),
            names=list(self._places),
            name=name + sql.SQL(' COLLATE "default"'),
            others=len(self.names),
        )

    def rank(self, conn: Connection, privacy: Privacy) -> None:
        """Name the sources with most text where the chain starts."""
        starts = {step.source.oid: step for step in self.chain if not step.after}
        each = (
            sql.SQL("SELECT {} AS name, octet_length(r.{}) AS bytes FROM {}").format(
                self.name(step.source),
                sql.Identifier(step.text_column),
                self.rows(step, step.source),
            )
            for step in starts.values()
        )
        query = sql.SQL("""SELECT name, count(*) OVER () FROM ({}) s GROUP BY name
                           ORDER BY sum(bytes) DESC NULLS LAST, name LIMIT {}""")
        found = conn.execute(query.format(sql.SQL(" UNION ALL ").join(each), _SHOWN)).fetchall()
        for name, total in found:
            # After a step that redacts meta, a source may go by its placeholder.
            shown = name and privacy.quote(name)
            if shown not in self.names:
                self.names.append(shown)
            self._places[name] = self._places[shown] = self.names.index(shown)
            self.others = total - len(found)


def grouping(
    conn: Connection, chain: list[Selection], by: str | None, privacy: Privacy
) -> Grouping | None:
    """Return None unless the caller may read the whole chain."""
    relations = [relation for step in chain for relation in (step.source, step.output)]
    if not all(step.summary for step in chain) or not all(_may_read(conn, r) for r in relations):
        return None
    found = Grouping(chain, by or _guess(conn, chain, relations))
    if found.by is not None:
        for relation in relations:
            if found.name(relation) is None:
                relation.require(found.by)
        found.rank(conn, privacy)
        if found.by not in chain[-1].output.columns and found.names == [None]:
            raise CurateError(f'no row of {chain[0].source.label} has a value for "{by}"')
    return found


def _may_read(conn: Connection, relation: Relation) -> bool:
    query = "SELECT pg_catalog.has_table_privilege(%s::oid, 'SELECT')"
    return bool(one(conn, query, [relation.oid])[0])


def _guess(conn: Connection, chain: list[Selection], relations: list[Relation]) -> str | None:
    """Prefer what an operation grouped by, then a usual name, then any column of few values."""
    first = chain[0]
    grouped = [(step.arguments or {}).get("group_by") for step in reversed(chain)]
    usual = [*filter(None, grouped), *(path for n in _USUAL for path in (n, f"meta.{n}"))]
    own = (first.id_column, first.text_column)
    texts = [n for n, kind in chain[-1].output.columns.items() if kind == "text" and n not in own]
    query = sql.SQL(
        "SELECT count(DISTINCT name), count(name) FROM (SELECT {} AS name FROM {} LIMIT {}) s"
    )
    for by in usual + texts:
        trial = Grouping(chain, by)
        # A view of the user's own, within the chain, may have added or left out columns.
        if all(trial.name(relation) for relation in relations):
            name, rows = trial.name(first.source), trial.rows(first, first.source)
            distinct, present = one(conn, query.format(name, rows, _SAMPLE_ROWS))
            if present and (by in usual or distinct <= present / 10):
                return str(by)
    return None
