"""What a round of pruning decided about one rank's rows."""

from collections.abc import Iterator

import numpy as np
from psycopg import sql

from pg_curate import database
from pg_curate.training.facts import Span, is_masked, listed_spans
from pg_curate.training.rows import Row
from pg_curate.training.share import Indices, Share
from pg_curate.training.spool import Spool

_KEYS_A_QUERY = 5000


class Verdicts:
    """Fetches the decisions of the rows at `indices`. Their text stays where it is, in `share`."""

    def __init__(
        self, conn: database.Connection, decisions: str, share: Share, indices: Indices
    ) -> None:
        self._share = share
        self._places = np.full(len(share.rows), -1)
        self.kept = 0
        with database.snapshot(conn):
            self._masks = Spool(self._fetch(conn, database.resolve(conn, decisions), indices))

    def _fetch(
        self, conn: database.Connection, decisions: database.Relation, indices: Indices
    ) -> Iterator[list[Span]]:
        masks = "d.masked_spans" if "masked_spans" in decisions.columns else "NULL"
        query = (
            f"SELECT k.n, {masks} FROM unnest({{}}::text[]) WITH ORDINALITY k (id, n)"
            f" JOIN {{}} d ON d.id = k.id::{{}} WHERE d.kept"
        )
        key_type = sql.SQL(decisions.columns["id"])
        for first in range(0, len(indices), _KEYS_A_QUERY):
            chunk = indices[first : first + _KEYS_A_QUERY]
            keys = [str(self._share.rows[index].id) for index in chunk]
            found = conn.execute(sql.SQL(query).format(keys, decisions.identifier, key_type))
            for number, masked in found:
                self._places[chunk[number - 1]] = self.kept
                self.kept += 1
                yield listed_spans(masked, 2**31)

    def row(self, index: int) -> Row | None:
        """Return a row with this round's masks added to its own, or None if it was dropped."""
        if self._places[index] < 0:
            return None
        row, masked = self._share.rows[index], self._masks[self._places[index]]
        if not masked:
            return row
        hidden = (s for s in row.spans if is_masked(s, masked) or is_masked(s, row.masked_spans))
        return row._replace(masked_spans=list(hidden))
