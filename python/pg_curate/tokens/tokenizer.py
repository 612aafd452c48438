"""Finds a tokenizer by name, folder or file, and runs it over a stream of rows."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import tokenizers

from pg_curate.errors import CurateError

Row = TypeVar("Row")

# The library spreads a batch over all cores, and holds about a hundred bytes for each token.
_BATCH_CHARS = 2 << 20
_BATCH_ROWS = 4096


class Tokenizer:
    """Gives all the tokens of a text, and adds none."""

    def __init__(self, name: str, split_special_tokens: bool = False) -> None:
        self.name = name
        path = Path(name).expanduser()
        self._folder = path if path.is_dir() else path.parent if path.exists() else None
        file = path if path.is_file() else self._find("tokenizer.json")
        if file is None:
            raise CurateError(f"{name} has no tokenizer.json; save_pretrained writes one")
        definition = file.read_bytes()
        self.sha256 = hashlib.sha256(definition).hexdigest()
        try:
            self._inner = tokenizers.Tokenizer.from_buffer(definition)
        except ValueError as error:
            raise CurateError(f"{file} is not a tokenizer.json: {error}") from None
        # A saved tokenizer keeps these settings from its last use.
        self._inner.no_truncation()
        self._inner.no_padding()
        if isinstance(self._inner.model, tokenizers.models.BPE):
            self._inner.model.dropout = None
        self._inner.encode_special_tokens = split_special_tokens

    def _find(self, file: str) -> Path | None:
        """Return one of the model's files, from its folder or the hub, if it has that file."""
        if self._folder:
            return self._folder / file if (self._folder / file).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, file))
        except (errors.EntryNotFoundError, OSError, ValueError) as error:
            if file != "tokenizer.json":
                return None
            raise CurateError(
                f'"{self.name}" is no file or folder, and the hub gave no tokenizer.json for it: '
                f"{str(error).partition(chr(10))[0]}"
            ) from None

    @property
    def vocabulary(self) -> int:
        """One more than the highest id, since added tokens may leave gaps."""
        return int(max(self._inner.get_vocab().values(), default=-1)) + 1

    def id_of(self, token: str) -> int:
        found: int | None = self._inner.token_to_id(token)
        if found is None:
            raise CurateError(f'the tokenizer {self.name} has no token "{token}"')
        return found

    def end_token(self) -> str:
        """Return the token that ends a text, which tokenizer.json itself does not name."""
        for file in ("tokenizer_config.json", "special_tokens_map.json"):
            if token := self._settings(file).get("eos_token"):
                return str(token["content"] if isinstance(token, dict) else token)
        number = self._settings("config.json").get("eos_token_id")
        if isinstance(number, int) and (token := self._inner.id_to_token(number)):
            return str(token)
        special = [t.content for t in self._inner.get_added_tokens_decoder().values() if t.special]
        raise CurateError(
            f"{self.name} does not say which token ends a text; name it with --end-token"
            + (f", such as one of {' '.join(special[:8])}" if special else "")
        )

    def _settings(self, file: str) -> dict[str, Any]:
        path = self._find(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise CurateError(f"{path} is not a JSON object: {error}") from None

    def batches(
        self, rows: Iterable[Row], text_of: Callable[[Row], str], offsets: bool = False
    ) -> Iterator[list[tuple[Row, Any]]]:
        """Pair each row with its `Encoding`, a few megabytes of text at a time."""
        encode = self._inner.encode_batch if offsets else self._inner.encode_batch_fast
        for batch in _batched(rows, text_of):
            encodings = encode(list(map(text_of, batch)), add_special_tokens=False)
            yield list(zip(batch, encodings, strict=True))


def _batched(rows: Iterable[Row], text_of: Callable[[Row], str]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(text_of(row))
        if size >= _BATCH_CHARS or len(batch) == _BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
