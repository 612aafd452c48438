"""One document of a corpus, as training sees it."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

import xxhash

from pg_curate.errors import CurateError
from pg_curate.training.facts import Span, listed_spans, marked_spans

Key = int | str | UUID


class Row(NamedTuple):
    """One document. Its spans count code points of `text`, which still has its markup."""

    id: Key
    text: str
    text_hash: bytes
    spans: Sequence[Span] = ()
    masked_spans: Sequence[Span] = ()


def checked_row(key: Any, text: Any, spans: Any, masked: Any, *, listed: bool, facts: bool) -> Row:
    """Make a row from stored values. Its facts are `spans` if `listed`, and else its markup's."""
    if not isinstance(key, Key):
        raise CurateError(f"an id must be an integer, text or a UUID, not {key!r:.80}")
    try:
        if not isinstance(text, str):
            raise ValueError(f"its text is of type {type(text).__name__}")
        row = Row(key, text, xxhash.xxh3_128_digest(text.encode()))
        if not facts:
            return row
        spans = listed_spans(spans, len(text)) if listed else marked_spans(text)
        if masked and not spans:
            raise ValueError(
                "it has masked spans but no facts; find them, or name their column, as for scoring"
            )
        return row._replace(spans=spans, masked_spans=listed_spans(masked, len(text)))
    except ValueError as error:
        is_markup = isinstance(text, str) and not listed
        advice = "; --no-facts, or facts=False, takes markup for plain text" * is_markup
        raise CurateError(f"row {key}: {error}{advice}") from None
