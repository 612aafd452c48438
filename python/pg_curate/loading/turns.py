"""Makes the loads of one table take turns, or two would number from the same id."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from pg_curate.console import note
from pg_curate.database import Connection, one

# The parent of worker processes holds its turn without sending anything.
_TRY = """SELECT pg_catalog.pg_try_advisory_xact_lock(
                     pg_catalog.hashtext('pg_curate.load'), pg_catalog.hashtext(%s)),
                 pg_catalog.set_config('idle_in_transaction_session_timeout', '0', true)"""


@contextmanager
def turn(conn: Connection, table_name: str) -> Iterator[None]:
    """Run a transaction that no other load of this table overlaps.

    Behind a pooler, a session's lock would stay with a connection that others then use. And a
    load that waited inside the server would hold a connection that the running one may need.
    """
    for attempt in count():
        with conn.transaction():
            if one(conn, _TRY, [table_name])[0]:
                yield
                return
        if attempt == 0:
            note(f"waiting for another load into {table_name}")
        time.sleep(0.2)
