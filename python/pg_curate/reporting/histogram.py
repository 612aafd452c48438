"""The distribution of a step's scores, kept and removed, laid out for drawing."""

import math
from dataclasses import dataclass

from psycopg import sql

from pg_curate.database import Connection, one

BINS = 60


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    kept: int
    removed: int


@dataclass(frozen=True)
class Labels:
    """The heading is "UNIT by TOPIC", and `measure` stands under the axis."""

    unit: str
    topic: str
    measure: str
    caption: str = ""
    gone: str = "removed"
    kept: str = "kept"
    cut_is_lowest: bool = False
    """Does a score that equals the threshold go with those above it?"""


@dataclass(frozen=True)
class Histogram:
    """Positions run from 0 at the left edge to 1 at the right."""

    labels: Labels
    bins: list[Bin]
    ticks: list[tuple[float, float]]
    thresholds: list[tuple[float, float]]

    @property
    def tallest(self) -> int:
        return max(each.kept + each.removed for each in self.bins)


def histogram(
    conn: Connection, scores: sql.Composed, thresholds: list[float], labels: Labels
) -> Histogram | None:
    """Bin the rows (score, kept) of a query. The outer bins take the extreme 1% on each side."""
    source = sql.SQL("({}) s WHERE abs(score) < 'Infinity'").format(scores)
    ends = sql.SQL(
        "SELECT percentile_disc('{{0.01, 0.99}}'::float8[]) WITHIN GROUP (ORDER BY score) FROM {}"
    )
    (bounds,) = one(conn, ends.format(source))
    if bounds is None:
        return None
    thresholds = [value for value in thresholds if math.isfinite(value)]
    low, high = min(bounds + thresholds), max(bounds + thresholds)
    margin = (high - low) / BINS or abs(high) / 2 or 1
    low, high = low - margin, high + margin
    width = (high - low) / BINS
    if len(thresholds) == 1:
        # With the cut on an edge, no bar mixes its two sides.
        edge = thresholds[0] + width * (-1e-9 if labels.cut_is_lowest else 1e-9)
        shift = edge - (low + round((edge - low) / width) * width)
        low, high = low + shift, high + shift

    query = sql.SQL("""
        SELECT least(greatest(width_bucket(score, {}::float8, {}::float8, {}), 1), {}) - 1,
               count(*) FILTER (WHERE kept), count(*) FILTER (WHERE NOT kept)
        FROM {} GROUP BY 1""").format(low, high, BINS, BINS, source)
    counts = {row[0]: row[1:] for row in conn.execute(query)}
    bins = [
        Bin(low + n * width, low + (n + 1) * width, *counts.get(n, (0, 0))) for n in range(BINS)
    ]

    def place(values: list[float]) -> list[tuple[float, float]]:
        return [((value - low) / (high - low), value) for value in values]

    return Histogram(labels, bins, place(_ticks(low, high)), place(thresholds))


def _ticks(low: float, high: float) -> list[float]:
    """Return a few round numbers between the two."""
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 7)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
