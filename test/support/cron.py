"""A server that runs pg_cron's jobs in background workers."""

import pytest

from support.sql import available


def start_with_cron(server, start_server, *settings):
    """Start it, with pg_cron in the database postgres, or skip the test."""
    with server.connect() as db:
        if not available(db, "pg_cron"):
            pytest.skip("pg_cron is not installed")
    return start_server(
        "shared_preload_libraries = 'pg_cron'",
        "cron.use_background_workers = on",
        "max_worker_processes = 16",
        *settings,
    )
