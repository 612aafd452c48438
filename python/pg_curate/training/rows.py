"""One document of a corpus, as training sees it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from pg_curate.training.facts import Span

if TYPE_CHECKING:
    from pg_curate.tokens.chats import Chat

Key = int | str | UUID


class Row(NamedTuple):
    """One document. Its spans count code points of `text`, which still has its markup."""

    id: Key
    text: str
    text_hash: bytes
    spans: Sequence[Span] = ()
    masked_spans: Sequence[Span] = ()
    weighted_spans: Sequence[Span] = ()
    weights: Sequence[float] = ()
    """One for each of `weighted_spans`. Other text weighs 1."""
    answer_start: int | None = None
    """If set, only the text from here on counts."""
    chat: "Chat | None" = None
    """If set, the model sees this in place of the text, and only the assistant's tokens count."""


class Dealt(NamedTuple):
    """A row, and how many of its copies fell to this rank."""

    row: Row
    copies: int = 1
    first: bool = True
    """Whether its first copy is among them, which makes this the one rank to score it."""
