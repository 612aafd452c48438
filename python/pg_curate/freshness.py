"""Refuses an output that no longer says what its operation would."""

from typing import Any

import psycopg

from pg_curate import database
from pg_curate.console import note, waiting
from pg_curate.database import Connection, Selection
from pg_curate.errors import CurateError, describe

_ROW_CHANGES = "changed", "missing", "new"

Drift = dict[str, Any]


def require_fresh(
    conn: Connection, steps: list[Selection], allow_changed: bool, option: str = "--allow-changed"
) -> list[Drift | None]:
    """Return what has changed since each step of a chain ran. The connection must hold a snapshot.

    None stands for a step of which the caller may read only the output.
    """
    drifts: list[Drift | None] = []
    for step in steps:
        verified = all(drift and not (drift["changed"] or drift["missing"]) for drift in drifts)
        drifts.append(_check(conn, step, verified, allow_changed, option))
    return drifts


def _check(
    conn: Connection, step: Selection, earlier_verified: bool, allow_changed: bool, option: str
) -> Drift | None:
    output, source = step.output.label, step.source.label
    try:
        with conn.transaction(), waiting(f"checking {output} against its source"):
            drift = database.drift(conn, step, earlier_verified)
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
