"""`pg-curate report`: renders the page. It has no script, and fetches nothing."""

from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2

from pg_curate import __version__, database
from pg_curate.console import progress
from pg_curate.errors import CurateError
from pg_curate.reporting.sources import by_source
from pg_curate.reporting.steps import describe_step


def report(dsn: str | None, name: str, path: Path, by: str | None) -> str:
    """Write the page, and return a line that says so."""
    with database.connect(dsn) as conn, database.snapshot(conn):
        output = database.resolve(conn, name)
        chain = database.chain(conn, output)
        if not chain:
            raise CurateError(f"{output.label} is not an operation's output; see curate.selections")
        with progress("reporting", len(chain) + 1, "parts") as bar:
            sources = by_source(conn, chain, by)
            steps = []
            for selection in chain:
                bar.update()
                steps.append(describe_step(conn, selection))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pg_curate", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "share": _share, "size": _size}
    page = environment.get_template("page.html").render(
        steps=steps,
        sources=sources,
        version=__version__,
        now=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return f"wrote the report on {output.label} to {path}"


def _number(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "–" if value is None else str(value)


def _share(part: float, whole: float = 1) -> str:
    if not whole:
        return "–"
    percent = 100 * part / whole
    if 99.9 < percent < 100:
        return "> 99.9%"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
