"""Refuses an output that no longer says what its operation would."""

from typing import Any

import psycopg

from pg_curate import database
from pg_curate.console import note, waiting
from pg_curate.database import Connection, Selection
from pg_curate.errors import CurateError, describe

_ROW_CHANGES = "changed", "missing", "new"


def require_fresh(
    conn: Connection, step: Selection, allow_changed: bool, option: str = "--allow-changed"
) -> dict[str, Any] | None:
    """Return what has changed since a step ran, or None if the caller may read only its output."""
    output, source = step.output.label, step.source.label
    try:
        with conn.transaction(), waiting(f"checking {output} against its source"):
            drift: dict[str, Any] = database.drift(conn, step)
    except psycopg.errors.InsufficientPrivilege as error:
        if allow_changed:
            return None
        raise CurateError(
            f"cannot tell whether {source} has changed ({describe(error)}); "
            f"{option} goes on without knowing"
        ) from None
    problems = []
    if any(drift[kind] for kind in _ROW_CHANGES):
        counts = ", ".join(f"{drift[kind]:,} {kind}" for kind in _ROW_CHANGES)
        problem = f"{source} has changed since {output} was made ({counts})"
        problems.append((problem, "those rows are left out"))
    for name in drift["stale_inputs"]:
        problem = f"{name} has changed since {output} was made"
        problems.append((problem, "its decisions stand as they were"))
    remedy = "curate.refresh without only_new" if drift["changed"] else "curate.refresh"
    for problem, outcome in problems:
        if not allow_changed:
            raise CurateError(f"{problem}; run {remedy}, or pass {option}")
        note(f"{problem}; {outcome}")
    return drift
