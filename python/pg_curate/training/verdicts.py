"""What a round of pruning decided about one rank's rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from psycopg import sql

from pg_curate import database
from pg_curate.training.facts import Span, is_masked, listed_spans
from pg_curate.training.rows import Row
from pg_curate.training.share import Indices, Share
from pg_curate.training.spool import Spool

_KEYS_A_QUERY = 5000


# A row's masked spans, and the weights of its spans.
_Marks = tuple[list[Span], dict[Span, float]]


class Verdicts:
    """Fetches the decisions of the rows at `indices`. Their text stays where it is, in `share`."""

    def __init__(
        self, conn: database.Connection, output: str, share: Share, indices: Indices
    ) -> None:
        self._share = share
        self._places = np.full(len(share.rows), -1)
        self.kept = 0
        with database.reading(conn, output) as relation:
            self._marks = Spool(self._fetch(conn, database.chain(conn, relation)[-1], indices))

    def _fetch(
        self, conn: database.Connection, step: database.Selection, indices: Indices
    ) -> Iterator[_Marks]:
        effects = {effect.kind: effect.columns for effect in step.effects}
        names = *effects.get("masks_spans", [None]), *effects.get("weighs_spans", [None, None])
        marks = sql.SQL(", ").join(sql.Identifier("d", n) if n else sql.NULL for n in names)
        query = sql.SQL(
            "SELECT k.n, {} FROM unnest({}::text[]) WITH ORDINALITY k (id, n)"
            " JOIN {} d ON d.id = k.id::{} WHERE d.kept"
        )
        decisions, key_type = step.decisions.identifier, sql.SQL(step.decisions.columns["id"])
        for first in range(0, len(indices), _KEYS_A_QUERY):
            chunk = indices[first : first + _KEYS_A_QUERY]
            keys = [str(self._share.rows[index].id) for index in chunk]
            for number, masked, spans, weights in conn.execute(
                query.format(marks, keys, decisions, key_type)
            ):
                self._places[chunk[number - 1]] = self.kept
                self.kept += 1
                pairs = ((span.lower, span.upper) for span in spans or ())
                weighted = dict(zip(pairs, weights or (), strict=True))
                yield listed_spans(masked, 2**31), weighted

    def keeps(self, indices: Indices) -> NDArray[np.bool_]:
        return self._places[indices] >= 0

    def row(self, index: int) -> Row:
        """Return a row that was kept, with this round's masks and weights added."""
        row, (masked, weights) = self._share.rows[index], self._marks[self._places[index]]
        if masked:
            own = row.masked_spans
            hidden = [span for span in row.spans if is_masked(span, masked) or is_masked(span, own)]
            row = row._replace(masked_spans=hidden)
        if weights:
            # Two steps' weights multiply, as in curate.loss_weights.
            for span, weight in zip(row.weighted_spans, row.weights, strict=True):
                weights[span] = weights.get(span, 1) * weight
            spans = sorted(weights)
            row = row._replace(weighted_spans=spans, weights=[weights[span] for span in spans])
        return row
