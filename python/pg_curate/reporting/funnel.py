"""How much text went, at which step, and from which source.

Every relation along the chain is counted anew, since few operations count words themselves.
"""

from dataclasses import dataclass, field

from psycopg import sql

from pg_curate.database import Connection, Relation, Selection
from pg_curate.reporting.sources import Grouping


@dataclass(frozen=True)
class Size:
    documents: int = 0
    words: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.documents + other.documents, self.words + other.words)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.documents - other.documents, self.words - other.words)


@dataclass(frozen=True)
class Sizes:
    """The size of each source, by its place in the grouping."""

    places: dict[int, Size] = field(default_factory=dict)

    def of(self, place: int) -> Size:
        return self.places.get(place, Size())

    @property
    def total(self) -> Size:
        return sum(self.places.values(), Size())

    def __add__(self, other: "Sizes") -> "Sizes":
        return Sizes({p: self.of(p) + other.of(p) for p in self.places | other.places})

    def __sub__(self, other: "Sizes") -> "Sizes":
        return Sizes({p: self.of(p) - other.of(p) for p in self.places | other.places})


@dataclass(frozen=True)
class Stage:
    """A step, or a view of the user's own that changes what reaches a step."""

    number: int | None
    name: str
    inputs: list[str]
    output: str
    before: Sizes
    after: Sizes
    starts_branch: bool = False

    @property
    def label(self) -> str:
        return f"{self.number}. {self.name}" if self.number else self.name

    @property
    def took(self) -> int:
        """The words that went."""
        return max((self.before.total - self.after.total).words, 0)

    def took_from(self, place: int) -> int:
        return max((self.before.of(place) - self.after.of(place)).words, 0)


@dataclass(frozen=True)
class Funnel:
    stages: list[Stage]
    origins: list[str]
    before: Sizes
    after: Sizes
    has_words: bool
    """If the caller may not read a step, there are only the documents of its summary."""

    def lost_most(self, places: int) -> int:
        """Return the source, of the first few, of which most words went."""
        gone = self.before - self.after
        return max(range(places), key=lambda place: gone.of(place).words)


def ends(chain: list[Selection]) -> list[Selection]:
    """Return the steps that feed no other. A union of chains has several."""
    fed = {number for step in chain for number in step.after}
    return [step for number, step in enumerate(chain, 1) if number not in fed]


def funnel(conn: Connection, chain: list[Selection], grouping: Grouping | None) -> Funnel:
    """Count the chain. Without a grouping, which needs the right to read it all, use summaries."""
    counted: dict[tuple[int, str], Sizes] = {}

    def count(step: Selection, relation: Relation, figure: str) -> Sizes:
        key = relation.oid, step.text_column
        if grouping is None:
            return Sizes({0: Size((step.summary or {}).get(figure, 0))})
        if key not in counted:
            counted[key] = _count(conn, step, relation, grouping)
        return counted[key]

    stages: list[Stage] = []
    outputs: dict[int, Stage] = {}
    origins: dict[str, Sizes] = {}
    for number, step in enumerate(chain, 1):
        if step.summary is None:
            continue
        before, source = count(step, step.source, "rows_in"), step.source.label
        feeding = [outputs[n] for n in step.after if n in outputs]
        fed = sum((stage.after for stage in feeding), Sizes())
        if not feeding:
            origins[source] = before
        elif [stage.output for stage in feeding] != [source]:
            stages.append(Stage(None, "view", [s.output for s in feeding], source, fed, before))
            if before.total.documents > fed.total.documents:
                # It reads a table too, whose rows enter here.
                origins[source] = before - fed
        after = count(step, step.output, "rows_out")
        branches = bool(stages) and stages[-1].output != source
        outputs[number] = Stage(
            number, step.operation, [source], step.output.label, before, after, branches
        )
        stages.append(outputs[number])
    last = {step.output.label for step in ends(chain)}
    kept = sum((stage.after for stage in outputs.values() if stage.output in last), Sizes())
    return Funnel(stages, list(origins), sum(origins.values(), Sizes()), kept, grouping is not None)


def _count(conn: Connection, step: Selection, relation: Relation, grouping: Grouping) -> Sizes:
    query = sql.SQL("""
        SELECT {place}, count(*), coalesce(sum(curate.count_words(r.{text}::text)), 0)::bigint
        FROM {rows} GROUP BY 1""").format(
        place=grouping.place(relation),
        text=sql.Identifier(step.text_column),
        rows=grouping.rows(step, relation),
    )
    return Sizes({place: Size(*size) for place, *size in conn.execute(query)})
