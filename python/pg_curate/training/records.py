"""Rows from the records of an export, read from its files or through `datasets`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pg_curate import chat_turns
from pg_curate.errors import CurateError
from pg_curate.tokens.chats import Chat, chat_from
from pg_curate.training.corpus import Corpus
from pg_curate.training.rows import Dealt, Row
from pg_curate.training.stored import Stored, checked_row, refuse_text_flags

Record = Mapping[str, Any]

FOUND_FACTS = "facts"
"""Where `pg-curate export --find-facts` writes them."""
_ATTACHMENTS = "masked_spans", "weighted_spans", "weights"
_SAMPLE_ROWS = 1000


class RecordSource:
    """Deals records to the ranks in turn. An export has written out the copies.

    Each call of `read` gives all the records, each with the name of its file.
    """

    def __init__(self, read: Callable[[], Iterable[tuple[str, Record]]], corpus: Corpus) -> None:
        self._read, self._corpus = read, corpus
        self._total = 0
        self._has_chats = self._holds_chats() if corpus.chat is None else bool(corpus.chat)
        if self._has_chats:
            refuse_text_flags(corpus)
        if corpus.chat is True and not any(
            chat_turns.find(meta_of(r) | dict(r)) for _, r in read()
        ):
            raise CurateError(f"no row of {corpus} has a chat; --chat FIELD names their field")

    @classmethod
    def of_files(cls, paths: Sequence[Path], corpus: Corpus) -> Self:
        # Imported here because pyarrow is slow to load, and relations do without it.
        from pg_curate.files import read_records

        return cls(lambda: ((str(p), record) for p in paths for record in read_records(p)), corpus)

    def _holds_chats(self) -> bool:
        """Tell whether a text was made from its row's chat, as `load` makes them."""
        chats = (
            (text, chat)
            for _, record in self._read()
            if isinstance(text := record.get(self._corpus.text_column), str)
            and (chat := chat_turns.find(meta_of(record)))
        )
        return any(chat_turns.is_made_from(*each) for each in islice(chats, _SAMPLE_ROWS))

    def _chat(self, record: Record) -> Chat | None:
        field = self._corpus.chat if isinstance(self._corpus.chat, str) else None
        return chat_from(meta_of(record) | dict(record), field)

    def _stored(self) -> Iterator[Stored]:
        corpus = self._corpus
        spans = FOUND_FACTS if corpus.find_facts else corpus.spans_column
        for name, record in self._read():
            for field in filter(None, (corpus.id_column, corpus.text_column, spans)):
                if field not in record:
                    advice = f"its fields are {', '.join(record)}"
                    if corpus.find_facts and field == spans:
                        advice = "write it with pg-curate export --find-facts"
                    elif chat_turns.find(dict(record)):
                        advice = "pg-curate load gives each of its chats an id and a text"
                    raise CurateError(f'{name} has no field "{field}"; {advice}')
            if (text := record[corpus.text_column]) not in (None, ""):
                masked, weighted, weights = map(record.get, _ATTACHMENTS)
                listed = record[spans] if spans else None
                key = record[corpus.id_column]
                yield Stored(key, text, listed, masked, weighted, weights, record)

    def _row(self, stored: Stored) -> Row:
        return checked_row(stored, self._corpus, self._chat if self._has_chats else None)

    def share(self, rank: int, ranks: int) -> Iterator[Dealt]:
        for place, stored in enumerate(self._stored()):
            self._total = place + 1
            if place % ranks == rank:
                yield Dealt(self._row(stored))

    def total(self) -> int:
        """Return how many rows `share` came across."""
        return self._total

    def has_facts(self) -> bool:
        return any(self._row(stored).spans for stored in self._stored())


def meta_of(record: Record) -> dict[str, Any]:
    """Return a record's `meta`, which Parquet holds as JSON text."""
    meta = record.get("meta")
    if isinstance(meta, str):
        with suppress(ValueError):
            meta = json.loads(meta)
    return meta if isinstance(meta, dict) else {}
