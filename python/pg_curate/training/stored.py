"""Makes a `Row` of the values that a relation or a file has, and checks them."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash

from pg_curate.errors import CurateError
from pg_curate.training.corpus import Corpus
from pg_curate.training.facts import as_span, listed_spans, marked_spans
from pg_curate.training.rows import Key, Row

if TYPE_CHECKING:
    from pg_curate.tokens.chats import Chat

ChatReader = Callable[[Any], "Chat | None"]


class Stored(NamedTuple):
    id: Any
    text: Any
    spans: Any = None
    masked_spans: Any = None
    weighted_spans: Any = None
    weights: Any = None
    chat: Any = None


def refuse_text_flags(corpus: Corpus) -> None:
    """For a corpus of chats, whose plain text has the user's words and no roles."""
    if corpus.text_flag:
        raise CurateError(
            f"{corpus} holds chats, and {corpus.text_flag} reads plain text; "
            "leave it out, or add --no-chat"
        )


def checked_row(stored: Stored, corpus: Corpus, read_chat: ChatReader | None = None) -> Row:
    key, text = stored.id, stored.text
    if not isinstance(key, Key):
        raise CurateError(f"an id must be an integer, text or a UUID, not {key!r:.80}")
    try:
        if not isinstance(text, str):
            raise ValueError(f"its text is of type {type(text).__name__}")
        row = Row(key, text, xxhash.xxh3_128_digest(text.encode()))
        if corpus.facts is False:
            stored = Stored(key, text, chat=stored.chat)
        if read_chat and (chat := read_chat(stored.chat)):
            if stored.masked_spans or stored.weighted_spans:
                raise ValueError("its masks or weights are on its plain text; add --no-chat")
            return row._replace(chat=chat)
        if corpus.answer_after:
            row = row._replace(answer_start=_answer_start(text, corpus.answer_after))
        elif corpus.facts is not False and read_chat is None:
            row = row._replace(spans=_facts(stored, corpus))
        return _with_attachments(row, stored)
    except (TypeError, ValueError) as error:
        raise CurateError(f"row {key}: {error}") from None


def _answer_start(text: str, mark: str) -> int:
    _, found, answer = text.rpartition(mark)
    if not found:
        raise ValueError(f"it has no {mark!r}, which --answer-after names")
    if not answer.strip():
        raise ValueError(f"it has no answer after its last {mark!r}")
    return len(text) - len(answer)


def _facts(stored: Stored, corpus: Corpus) -> list[tuple[int, int]]:
    if corpus.find_facts or corpus.spans_column is not None:
        return listed_spans(stored.spans, len(stored.text))
    try:
        return marked_spans(stored.text)
    except ValueError as error:
        raise ValueError(f"{error}; --no-facts, or facts=False, scores whole rows") from None


def _with_attachments(row: Row, stored: Stored) -> Row:
    if stored.masked_spans and not row.spans:
        raise ValueError(
            "it has masked spans but no facts; find them, or name their column, as for scoring"
        )
    if row.spans:
        row = row._replace(masked_spans=listed_spans(stored.masked_spans, len(row.text)))
    if stored.weighted_spans:
        spans, weights = listed_spans(stored.weighted_spans, len(row.text)), stored.weights
        if not isinstance(weights, list) or len(weights) != len(spans):
            raise ValueError("it needs one of weights for each of its weighted_spans")
        if not all(isinstance(each, int | float) and 0 <= each < math.inf for each in weights):
            raise ValueError("its weights must be finite numbers, and not negative")
        # listed_spans has sorted the spans, and the weights must follow.
        pairs = sorted(zip(map(as_span, stored.weighted_spans), weights, strict=True))
        weights = [weight for _, weight in pairs]
        row = row._replace(weighted_spans=spans, weights=weights)
    return row
