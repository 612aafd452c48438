"""Keeps the server from cancelling a command for the time that the client spends."""

from pg_curate.database import Connection

IDLE = ("idle_in_transaction_session_timeout", "transaction_timeout")
STREAMING = ("statement_timeout",)


def lift(conn: Connection, timeouts: tuple[str, ...]) -> None:
    """Turn off those that the server has, until the transaction ends."""
    query = """SELECT pg_catalog.set_config(name, '0', true) FROM pg_catalog.unnest(%s::text[]) name
               WHERE pg_catalog.current_setting(name, true) <> '0'"""
    conn.execute(query, [list(timeouts)])
