"""Keeps what a chain redacts off the page, also where that quotes earlier steps or dropped rows."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from psycopg import sql

from pg_curate.database import Connection, Selection

# A hidden character is half a surrogate pair, which no text from the server holds. The half says
# which placeholder it stands for.
_FIRST_HALF = 0xD800
_HIDDEN = re.compile("([\ud800-\udfff])\\1*")
_SEARCHED_CHARS = 4_000_000

Found = list[dict[str, Any] | None]
"""What each search found: its spans, written as in "[2,7)", and their placeholders."""


@dataclass
class Privacy:
    conn: Connection
    searches: list[dict[str, Any]]
    """The options of each step that redacts."""
    is_unknown: bool = False
    """Does a step redact by options that the caller may not read?"""
    _placeholders: list[str] = field(default_factory=list)
    _quoted: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, conn: Connection, chain: list[Selection]) -> "Privacy":
        options = [step.arguments for step in chain if step.operation == "redact"]
        return cls(conn, [each or {} for each in options], None in options)

    def spans(self, text: sql.Composable, meta: sql.Composable) -> sql.Composable:
        """Return SQL for the private spans of a row, as `hide` takes them."""
        if not self.searches:
            return sql.NULL
        one = sql.SQL("""curate_internal.find_private(
            left({text}, {chars}), {meta}::json, {kinds}::text[], {patterns}::jsonb)""")
        each = (
            one.format(
                text=text,
                chars=_SEARCHED_CHARS,
                meta=meta,
                kinds=options.get("kinds"),
                patterns=json.dumps(options.get("patterns") or {}),
            )
            for options in self.searches
        )
        return sql.SQL("json_build_array({})").format(sql.SQL(", ").join(each))

    def hide(self, text: str, found: Found | None) -> str:
        """Overwrite the spans, so that all positions and lines stay where decisions count them."""
        spans = [
            (span[1:-1].split(","), placeholder)
            for search in filter(None, found or [])
            for span, placeholder in zip(search["spans"], search["placeholders"], strict=True)
        ]
        characters = list(text) if spans else []
        for bounds, placeholder in spans:
            start, end = map(int, bounds)
            if placeholder not in self._placeholders:
                self._placeholders.append(placeholder)
            half = chr(_FIRST_HALF + self._placeholders.index(placeholder))
            characters[start:end] = (c if c == "\n" else half for c in characters[start:end])
        return "".join(characters) or text

    def spell(self, hidden: str) -> str:
        """Write the placeholders into any part of a text that `hide` returned."""
        return _HIDDEN.sub(lambda run: self._placeholders[ord(run[1]) - _FIRST_HALF], hidden)

    def quote(self, value: Any) -> str:
        """Redact a key, a name or any other value that comes from the user's tables."""
        text = self.spell(str(value))
        if self.searches and text not in self._quoted:
            query = sql.SQL("SELECT {}").format(self.spans(sql.Literal(text), sql.NULL))
            ((found,),) = self.conn.execute(query)
            self._quoted[text] = self.spell(self.hide(text[:_SEARCHED_CHARS], found))
        return self._quoted.get(text, text)
