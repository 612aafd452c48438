"""`pg-curate report`: renders the page. It has no script, and fetches nothing."""

import json
import os
import shutil
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2

from pg_curate import __version__, database
from pg_curate.console import waiting
from pg_curate.errors import CurateError
from pg_curate.reporting.funnel import ends, funnel
from pg_curate.reporting.privacy import Privacy
from pg_curate.reporting.sources import grouping
from pg_curate.reporting.steps import describe_step, totals


def report(dsn: str | None, name: str, path: Path, by: str | None) -> str:
    """Write the page, and return a line that says so."""
    with database.connect(dsn) as conn, database.reading(conn, name) as output:
        # Estimates for views and functions can be far too low.
        conn.execute("SET LOCAL enable_nestloop = off")
        chain = database.chain(conn, output)
        if not chain:
            raise CurateError(f"{output.label} is not an operation's output; see curate.selections")
        privacy, last = Privacy.of(conn, chain), ends(chain)
        with waiting("counting what each step kept"):
            sources = grouping(conn, chain, by, privacy)
            counts = funnel(conn, chain, sources)
        steps = []
        for number, selection in enumerate(chain, 1):
            with waiting(f"reporting on step {number} of {len(chain)}, {selection.operation}"):
                steps.append(describe_step(conn, selection, last, privacy))
        page = _template(privacy).render(
            output=output,
            last=last,
            steps=steps,
            funnel=counts,
            totals=totals(steps) if len(last) == 1 else [],
            sources=sources,
            privacy=privacy,
            version=__version__,
            now=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
        )
    _save(page, path)
    return f"wrote the report on {output.label} to {path}"


def _template(privacy: Privacy) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pg_curate", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "share": _share, "setting": _setting}
    environment.filters |= {"quote": privacy.quote, "spell": privacy.spell}
    return environment.get_template("page.html")


def _save(page: str, path: Path) -> None:
    """Replace an earlier page only by a whole one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    final = path.resolve()
    draft = final.with_name(f".pg-curate-{os.getpid()}.html")
    try:
        with draft.open("w", encoding="utf-8") as file:
            # The page quotes the corpus, so it must not become easier to read than it was.
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            file.write(page)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _number(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "–" if value is None else str(value)


def _setting(value: Any) -> str:
    """Spell an option as the user gave it."""
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _share(part: float, whole: float = 1) -> str:
    if not whole:
        return "–"
    percent = 100 * part / whole
    if 99.9 < percent < 100:
        return "> 99.9%"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"
