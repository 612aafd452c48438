"""A throw-away cluster of Citus."""

from contextlib import ExitStack, contextmanager

import pytest

from support.server import Server
from support.sql import available


@contextmanager
def start_citus(server):
    """Yield a coordinator and two workers, or skip if this plain server has no Citus."""
    with server.connect() as db:
        if not available(db, "citus"):
            pytest.skip("Citus is not installed")
    with ExitStack() as stack:
        started = []
        for _ in range(3):
            started.append(Server("shared_preload_libraries = citus", "citus.shard_count = 4"))
            stack.callback(started[-1].remove)
            with started[-1].connect() as db:
                db.execute("CREATE EXTENSION citus")
        with started[0].connect() as db:
            db.execute("SELECT citus_set_coordinator_host(%s, 5432)", [str(started[0].folder)])
            for worker in started[1:]:
                db.execute("SELECT citus_add_node(%s, 5432)", [str(worker.folder)])
            db.execute("CREATE EXTENSION pg_curate")
        yield started
