"""Gathers what the page says about one operation.

Each part follows from the step's effects, decisions, options and summary, never from its name.
So a new operation gets a section without a change here.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import psycopg

from pg_curate import database
from pg_curate.database import Connection, Selection
from pg_curate.errors import describe
from pg_curate.reporting import words
from pg_curate.reporting.examples import Example, examples
from pg_curate.reporting.histogram import Histogram
from pg_curate.reporting.privacy import Privacy
from pg_curate.reporting.scores import histograms
from pg_curate.reporting.subject import Subject
from pg_curate.reporting.tables import Table, tables

_REASONS_WITH_EXAMPLES = 40
_SHOWN_ELSEWHERE = ("output", "digest", "uce_before", "uce_after", "rows_out_of_scope")


@dataclass(frozen=True)
class Reason:
    name: str
    kept: bool
    rows: int
    examples: list[Example]


@dataclass(frozen=True)
class Amount:
    """A pair of figures UNIT_in and UNIT_out, and the relation that the first counts."""

    unit: str
    before: float
    after: float
    source: str


@dataclass
class Step:
    selection: Selection
    amounts: list[Amount] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """Those that no other part of the page shows."""
    figures: dict[str, Any] = field(default_factory=dict)
    """The rest of the summary."""
    drift: dict[str, Any] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    comparison: words.Comparison | None = None
    histograms: list[Histogram] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def describe_step(
    conn: Connection, selection: Selection, last: list[Selection], privacy: Privacy
) -> Step:
    """`last` is the steps at which the chain ends."""
    step = Step(selection)
    if selection.arguments is None or selection.summary is None:
        step.notes.append(f"The role that wrote this page may not read {selection.output.label}.")
        return step
    subject = Subject(conn, selection, selection.arguments, selection.summary, privacy, step.notes)
    step.options = {} if privacy.is_unknown else _options(subject)
    step.amounts = _amounts(subject)
    step.figures = {
        name: float(f"{value:.6g}") if isinstance(value, float) else value
        for name, value in subject.summary.items()
        if name not in _SHOWN_ELSEWHERE and not name.endswith(("_in", "_out")) and value is not None
    }
    _check_budget(subject)
    try:
        with conn.transaction():
            _read_decisions(subject, step, last)
    except psycopg.errors.InsufficientPrivilege as error:
        step.notes.append(f"Some of this step is left out: {describe(error)}.")
    return step


def totals(steps: list[Step]) -> list[Amount]:
    """Return what the last step has left of each unit that the funnel does not count.

    Each is set against the first step that counts it, back to where branches meet.
    """
    run = [steps[-1]]
    while len(after := run[-1].selection.after) == 1:
        run.append(steps[after[0] - 1])
    first = {amount.unit: amount for step in run for amount in step.amounts}
    others = (last for last in run[0].amounts if last.unit not in ("documents", "words"))
    return [replace(first[last.unit], after=last.after) for last in others]


def _options(subject: Subject) -> dict[str, Any]:
    usual = {"id_column": "id", "text_column": "text"}
    return {
        # A pattern may spell out the very names that it redacts.
        name: list(value) if isinstance(value, dict) and name in ("patterns", "drop_if") else value
        for name, value in subject.arguments.items()
        if value not in (None, usual.get(name))
    }


def _amounts(subject: Subject) -> list[Amount]:
    summary, selection = subject.summary, subject.selection
    units = sorted(name.removesuffix("_in") for name in summary if name.endswith("_in"))
    names = {"rows": "documents", "cost": f"cost ({subject.arguments.get('cost_column')})"}
    if "spans" in units:
        names["tokens"] = "tokens of spans"
    return [
        Amount(
            names.get(unit, unit),
            summary[f"{unit}_in"],
            summary[f"{unit}_out"],
            selection.source.label,
        )
        for unit in dict.fromkeys(["rows", "words", *units])
        if None not in (summary.get(f"{unit}_in"), summary.get(f"{unit}_out"))
    ]


def _read_decisions(subject: Subject, step: Step, last: list[Selection]) -> None:
    query = (
        "SELECT reason, bool_or(kept), count(*) FROM {decisions} GROUP BY 1 ORDER BY 2, 3 DESC, 1"
    )
    step.reasons = [
        Reason(
            name, kept, rows, examples(subject, name) if kept or n < _REASONS_WITH_EXAMPLES else []
        )
        for n, (name, kept, rows) in enumerate(subject.rows(query))
    ]
    step.drift = database.drift(subject.conn, subject.selection)
    if subject.privacy.is_unknown:
        return
    step.tables = tables(subject, last)
    step.comparison = words.compare(subject)
    step.histograms = histograms(subject, step.comparison)
    if subject.arguments.get("method") == "priced":
        step.tables.insert(0, words.prices(subject))


def _check_budget(subject: Subject) -> None:
    arguments, summary = subject.arguments, subject.summary
    if arguments.get("rest") or (arguments.get("group_by") and not arguments.get("weights")):
        return  # There is no one budget for what is kept.
    unit = "cost" if arguments.get("cost_column") and not arguments.get("keep_words") else "words"
    before, after = summary.get(f"{unit}_in"), summary.get(f"{unit}_out")
    budget = int(arguments.get(f"keep_{unit}") or (arguments.get("keep") or 0) * (before or 0))
    if after is not None and after < 0.95 * budget:
        name = arguments["cost_column"] if unit == "cost" else unit
        subject.notes.append(f"It has {after:,.0f} of the {budget:,} {name} that were asked for.")
