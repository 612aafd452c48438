"""The one tokenizer of `tokens`, `export`, `score` and `train`, so that all give the same ids."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError
from pg_curate.tokens import definition
from pg_curate.tokens.chats import BadChat, Chat
from pg_curate.tokens.library import Array, Encoded, Library
from pg_curate.tokens.template import Templates

Row = TypeVar("Row")

# The library spreads a batch over all cores, and holds up to 170 bytes for each character.
_BATCH_CHARS = 1 << 20
_BATCH_ROWS = 4096
_PIECE_CHARS = 1 << 18
_CONTEXT = 256
_WORD_END = re.compile(r"(?<=\w)\W|(?<=\S)\s")


class Tokens(NamedTuple):
    ids: Array
    body: tuple[int, int]
    """The range of `ids` that is the text, without its start and end tokens."""
    offsets: Array | None = None
    """Where each token of the body starts and ends, in characters."""
    answer: NDArray[np.bool_] | None = None
    """For a chat, which of `ids` are the assistant's."""

    def ranges(self, spans: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
        """Return the range of `ids` that overlaps each span. A shared token goes to the first."""
        assert self.offsets is not None, "encode with offsets"
        starts, ends = np.ascontiguousarray(self.offsets.T)
        ranges, taken = [], 0
        for start, end in spans:
            first = max(taken, int(ends.searchsorted(start, "right")))
            taken = max(first, int(starts.searchsorted(end)))
            ranges.append((self.body[0] + first, self.body[0] + taken))
        return ranges


class Tokenizer:
    """Follows a model's tokenizer.json, with the tokens that its tokenizer_config.json adds."""

    def __init__(
        self, source: str | definition.Definition, split_special_tokens: bool = False
    ) -> None:
        self._definition = definition.read(source) if isinstance(source, str) else source
        self._split_special_tokens = split_special_tokens
        self._library = Library(self._definition, split_special_tokens)
        self._named = self._definition.named_tokens()
        for role, number in self._definition.model_ids.items():
            # A config.json may be left over from another vocabulary.
            if isinstance(number, int) and number in self._special:
                self._named.setdefault(role, self._special[number])
        self.name = self._definition.name
        self.end_id = self._id_for("eos_token")
        self.start_id = self._library.own_start()
        """What the tokenizer itself puts before a text."""
        if self.start_id is None and self._definition.settings.get("add_bos_token"):
            self.start_id = self._id_for("bos_token")
        starts = self.start_id, self._id_for("bos_token"), self._id_for("cls_token")
        self.bos_id = next((start for start in starts if start is not None), None)
        self.unknown_id = self._library.unknown_id
        longest = self._definition.settings.get("model_max_length")
        self.max_length = int(longest) if longest and longest < 1 << 31 else None

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> "Tokenizer":
        split = bool(getattr(tokenizer, "split_special_tokens", False))
        return cls(definition.from_transformers(tokenizer), split)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._definition, self._split_special_tokens)

    def save(self, folder: str | Path) -> None:
        self._definition.save(Path(folder), self._named)

    save_pretrained = save

    @cached_property
    def _special(self) -> dict[int, str]:
        return {n: token.content for n, token in self._library.added.items() if token.special}

    def _id_for(self, role: str) -> int | None:
        return self.id_of(self._named[role]) if role in self._named else None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self._definition.file).hexdigest()

    @cached_property
    def vocabulary(self) -> int:
        """One more than the highest id, since added tokens may leave gaps."""
        return max(self.get_vocab().values(), default=-1) + 1

    def get_vocab(self) -> dict[str, int]:
        return dict(self._library.inner.get_vocab())

    def id_of(self, token: str) -> int:
        found: int | None = self._library.inner.token_to_id(token)
        if found is None:
            raise CurateError(f'the tokenizer {self.name} has no token "{token}"')
        return found

    def token_of(self, number: int) -> str:
        return str(self._library.inner.id_to_token(number))

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = False) -> str:
        numbers = list(map(int, ids))
        return str(self._library.inner.decode(numbers, skip_special_tokens=skip_special_tokens))

    def require_end(self) -> int:
        if self.end_id is not None:
            return self.end_id
        stale = self._definition.model_ids.get("eos_token")
        problem = "does not say which token ends a text"
        if isinstance(stale, int):
            problem = f"gives eos_token_id {stale} in config.json, which is no special token"
        examples = " ".join(islice(self._special.values(), 8))
        raise CurateError(
            f"{self.name} {problem}; name one with --end-token"
            + (f", such as one of {examples}" if examples else "")
        )

    def encode(
        self,
        texts: Sequence[str],
        offsets: bool = False,
        start: int | None = None,
        end: int | None = None,
    ) -> list[Tokens]:
        """Return all the tokens of each text, between `start` and `end` unless it has them."""
        found = self._encode(texts, offsets)
        if start is None and end is None:
            return [Tokens(ids, (0, len(ids)), places) for ids, places in found]
        framed = _Framing(start, end, "" if end is None else self.token_of(end)).around
        return [framed(text, *each) for text, each in zip(texts, found, strict=True)]

    @cached_property
    def templates(self) -> Templates:
        """Fails if the model has no chat template."""
        if self._split_special_tokens:
            raise CurateError("--split-special-tokens would spell out a chat template's own tokens")
        return Templates(self.name, self._definition.settings.get("chat_template"), self._named)

    def require_template(self) -> None:
        assert self.templates

    def encode_chats(self, chats: Sequence[Chat], offsets: bool = False) -> list[Tokens]:
        """Return the ids of the model's own template, and which of them the assistant wrote."""
        rendered = []
        for index, chat in enumerate(chats):
            try:
                rendered.append(self.templates.render(chat))
            except ValueError as error:
                raise BadChat(str(error), index) from None
        found = self.encode([text for text, _ in rendered], offsets=True)
        for index, (tokens, (_, spans)) in enumerate(zip(found, rendered, strict=True)):
            answer = np.zeros(len(tokens.ids), np.bool_)
            for first, last in tokens.ranges(spans):
                answer[first:last] = True
            found[index] = Tokens(
                tokens.ids, tokens.body, tokens.offsets if offsets else None, answer
            )
        return found

    def _encode(self, texts: Sequence[str], offsets: bool) -> list[Encoded]:
        short = [text for text in texts if len(text) <= _PIECE_CHARS]
        found = (
            each for batch in batched(short, len) for each in self._library.encode(batch, offsets)
        )
        return [
            next(found) if len(text) <= _PIECE_CHARS else self._encode_long(text, offsets)
            for text in texts
        ]

    def _encode_long(self, text: str, offsets: bool) -> Encoded:
        all_ids, all_places = [], []
        for batch in batched(self._pieces(text), lambda piece: piece[1] - piece[0]):
            found = self._library.encode([text[first:last] for first, last, _ in batch], offsets)
            for (first, _, repeated), (ids, places) in zip(batch, found, strict=True):
                all_ids.append(ids[repeated:].astype(np.int32))
                if places is not None:
                    all_places.append(places[repeated:] + first)
        return np.concatenate(all_ids, dtype=np.int64), np.concatenate(
            all_places
        ) if offsets else None

    def _pieces(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Yield each piece's range, and how many of its tokens the piece before has given.

        A piece starts early, since many tokenizers treat the start of a text in their own way.
        """
        first = repeated = 0
        while len(text) - first > 2 * _PIECE_CHARS:
            target = first + _PIECE_CHARS
            ends = islice(_WORD_END.finditer(text, target, target + _PIECE_CHARS), 64)
            for cut in (*(end.start() for end in ends), *range(target, target + 64)):
                around = [text[cut - _CONTEXT : cut], text[cut - _CONTEXT : cut + _CONTEXT]]
                (before, _), (both, _) = self._library.encode(around, False)
                if np.array_equal(before, both[: len(before)]):
                    following = cut - _CONTEXT, len(before)
                    break
            else:
                following = cut, 0
            yield first, cut, repeated
            first, repeated = following
        yield first, len(text), repeated


class _Framing:
    def __init__(self, start: int | None, end: int | None, ending: str) -> None:
        self._start, self._end, self._ending = start, end, ending
        self._before, self._after, self._nothing = (
            np.array([] if token is None else [token], np.int64) for token in (start, end, None)
        )

    def around(self, text: str, ids: Array, places: Array | None) -> Tokens:
        first, last, before, after = 0, len(ids), self._before, self._after
        if self._start is not None and last and ids[0] == self._start:
            first, before = 1, self._nothing
        # White space may follow the end token, as in the text of a chat template.
        is_ended = self._ending and text[-_CONTEXT:].rstrip().endswith(self._ending)
        if is_ended and len(ends := np.flatnonzero(ids[first:] == self._end)):
            last, after = first + int(ends[-1]), self._nothing
        body = len(before) + first, len(before) + last
        places = None if places is None else places[first:last]
        return Tokens(np.concatenate((before, ids, after)), body, places)


def batched(rows: Iterable[Row], size_of: Callable[[Row], int]) -> Iterator[list[Row]]:
    """Group rows by about a million characters."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += size_of(row)
        if size >= _BATCH_CHARS or len(batch) == _BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
