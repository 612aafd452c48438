"""Turns an export's rows into token ids, each with its weight in training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import ne
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pg_curate.console import counted, note
from pg_curate.errors import CurateError
from pg_curate.exporting.options import ExportOptions
from pg_curate.exporting.query import CHAT, Query
from pg_curate.files.writers import Rows
from pg_curate.tokens.chats import BadChat, Chat
from pg_curate.tokens.tokenizer import Tokenizer, Tokens, batched
from pg_curate.tokens.unknown import count_unknown, note_unknown
from pg_curate.training.facts import strip_markup

Row = Sequence[Any]
SPANS = {"masked_spans": "masked", "weighted_spans": "weighted"}


class Document(NamedTuple):
    row: Row
    ids: NDArray[np.int64]
    weights: NDArray[np.float32] | None
    """0 for a token that is not trained on. None stands for 1 throughout."""


class Sequencer:
    def __init__(self, tokenizer: Tokenizer, query: Query, options: ExportOptions) -> None:
        query.relation.require_text(query.text_column)
        self.tokenizer, self._chats = tokenizer, query.chats
        self._split = options.split_special_tokens
        self._start = tokenizer.start_id
        if options.start_token is not None:
            self._start = tokenizer.id_of(options.start_token) if options.start_token else None
        named = options.end_token
        self._end = tokenizer.id_of(named) if named else tokenizer.require_end()
        self._key, self._text = map(query.place, (query.id_column, query.text_column))
        self._places = {name: place for place, name in enumerate(query.kinds)}
        if self._chats:
            tokenizer.require_template()

    def _value(self, row: Row, column: str) -> Any:
        return row[self._places[column]] if column in self._places else None

    def documents(self, rows: Rows, tally: Counter[str]) -> Iterator[list[Document]]:
        """Yield the rows in their order, a megabyte at a time."""
        tally["tokens"] = 0
        for batch in batched(rows, self._size):
            documents = self._encode(batch, tally)
            tally["tokens"] += sum(len(each.ids) for each in documents)
            tally["unknown"] += count_unknown(self.tokenizer, [each.ids for each in documents])
            yield documents

    def _size(self, row: Row) -> int:
        size = len(row[self._text] or "")
        return size + len(self._value(row, CHAT) or "") if self._chats else size

    def _encode(self, rows: list[Row], tally: Counter[str]) -> list[Document]:
        """Finding tokens' places takes time, so rows without spans are tokenized apart."""
        places = [self._places[column] for column in SPANS if column in self._places]
        marked = {n: row for place in places for n, row in enumerate(rows) if row[place]}
        chats = {}
        if self._chats:
            chats = {n: c for n, row in enumerate(rows) if (c := self._chat(row, n in marked))}
        plain = {n: row for n, row in enumerate(rows) if n not in marked and n not in chats}
        found = dict(zip(plain, self._texts(list(plain.values()), False, tally), strict=True))
        found |= zip(marked, self._texts(list(marked.values()), True, tally), strict=True)
        try:
            encoded = self.tokenizer.encode_chats(list(chats.values()))
        except BadChat as bad:
            raise self._refused(rows[list(chats)[bad.index]], bad) from None
        for n, tokens in zip(chats, encoded, strict=True):
            found[n] = Document(rows[n], tokens.ids, np.asarray(tokens.answer, np.float32))
        tally["chats"] += len(chats)
        tally["plain"] += len(rows) - len(chats)
        for weights in (each.weights for each in found.values() if each.weights is not None):
            tally["masked"] += len(weights) - int(np.count_nonzero(weights))
        return [found[n] for n in range(len(rows))]

    def _texts(self, rows: list[Row], have_spans: bool, tally: Counter[str]) -> list[Document]:
        stored = [row[self._text] or "" for row in rows]
        texts = [strip_markup(text, ())[0] for text in stored]
        encoded = self.tokenizer.encode(texts, have_spans, self._start, self._end)
        end = self.tokenizer.token_of(self._end)
        tally["markup"] += sum(map(ne, texts, stored))
        tally["ended early"] += sum(
            end in text and self._end in tokens.ids[slice(*tokens.body)]
            for text, tokens in zip(texts, encoded, strict=True)
        )
        return [
            Document(row, tokens.ids, self._weights(row, tokens) if have_spans else None)
            for row, tokens in zip(rows, encoded, strict=True)
        ]

    def _chat(self, row: Row, has_spans: bool) -> Chat | None:
        try:
            chat = self._chats.chat(self._value(row, CHAT)) if self._chats else None
        except ValueError as error:
            raise self._refused(row, error) from None
        if chat and has_spans:
            raise self._refused(row, "it has masks or weights, which count in its plain text")
        return chat

    def _refused(self, row: Row, cause: object) -> CurateError:
        return CurateError(
            f"cannot write id {row[self._key]} as a chat: {cause}; "
            "filter it out, or read the rows as plain text with --no-chat"
        )

    def _weights(self, row: Row, tokens: Tokens) -> NDArray[np.float32]:
        def ranges(column: str) -> list[tuple[int, int]]:
            return tokens.ranges(
                strip_markup(row[self._text] or "", self._value(row, column) or ())[1]
            )

        weights = np.ones(len(tokens.ids), np.float32)
        if weighted := ranges("weighted_spans"):
            for (first, last), weight in zip(weighted, self._value(row, "weights"), strict=True):
                weights[first:last] = weight
        for first, last in ranges("masked_spans"):
            weights[first:last] = 0
        return weights

    def finish(self, tally: Counter[str], dtype: str) -> dict[str, Any]:
        tokenizer = self.tokenizer
        end = tokenizer.token_of(self._end)
        if tally["ended early"]:
            note(
                f"{end} is also inside the text of {counted(tally['ended early'], 'row')}; "
                "--split-special-tokens takes it for text"
            )
        if tally["markup"]:
            note(f"the markup of facts was taken out of {counted(tally['markup'], 'row')}")
        if self._chats and tally["plain"]:
            note(f"{counted(tally['plain'], 'row')} had no chat, and went in as plain text")
        note_unknown(tokenizer, tally["unknown"], tally["tokens"])
        return {
            "tokens": tally["tokens"],
            "chats": tally["chats"] or None,
            "tokenizer": {
                "name": tokenizer.name,
                "sha256": tokenizer.sha256,
                "vocabulary": tokenizer.vocabulary,
                "dtype": dtype,
                "start_token": None if self._start is None else tokenizer.token_of(self._start),
                "end_token": end,
                "end_token_id": self._end,
                "split_special_tokens": self._split,
            },
        }
