"""One face for the two interfaces of the library `tokenizers`, before 1.0 and since."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from pg_curate.errors import CurateError
from pg_curate.tokens.definition import Definition
from pg_curate.tokens.offsets import Spelling

Array = NDArray[np.int64]
Encoded = tuple[Array, Array | None]
"""A text's ids, and if asked for, each token's start and end in characters."""

_COMPILES = hasattr(tokenizers.Tokenizer, "compile")


class Library:
    def __init__(self, definition: Definition, split_special_tokens: bool) -> None:
        try:
            parts = _plain(definition.file)
            built: Any = tokenizers.Tokenizer.from_str(json.dumps(parts))
            _add_tokens(built, parts, definition)
            self.inner = built.compile() if _COMPILES else built
        except Exception as error:  # The library raises nothing narrower.
            raise CurateError(f"{definition.name} is not a tokenizer.json: {error}") from None
        self._options = {"encode_special_tokens": split_special_tokens} if _COMPILES else {}
        if not _COMPILES:
            built.encode_special_tokens = split_special_tokens
        self.added: dict[int, Any] = (
            self.inner.added_tokens if _COMPILES else built.get_added_tokens_decoder()
        )
        self._model = parts["model"] | {"vocab": None, "merges": None}
        steps = json.dumps([parts.get("pre_tokenizer"), parts.get("decoder")])
        self._byte_level = '"ByteLevel"' in steps or bool(self._model.get("byte_level"))
        unknown = self._model.get("unk_token")
        self.unknown_id: int | None = (
            self.inner.token_to_id(unknown) if unknown else self._model.get("unk_id")
        )

    def own_start(self) -> int | None:
        """Return the token that the tokenizer puts before a text, if it puts one."""
        bare, framed = (self.inner.encode("a", add_special_tokens=s).ids for s in (False, True))
        return int(framed[0]) if framed[: len(bare)] != bare else None

    def encode(self, texts: list[str], offsets: bool) -> list[Encoded]:
        if _COMPILES:
            found = self.inner.encode_batch(texts, add_special_tokens=False, **self._options)
            ids: list[Any] = [np.from_dlpack(each.ids_dlpack) for each in found]
            return [
                (each, self.spelling.offsets(text, each) if offsets else None)
                for text, each in zip(texts, ids, strict=True)
            ]
        encode = self.inner.encode_batch if offsets else self.inner.encode_batch_fast
        return [
            (
                np.array(each.ids, np.int64),
                np.array(each.offsets, np.int64).reshape(-1, 2) if offsets else None,
            )
            for each in encode(texts, add_special_tokens=False)
        ]

    @cached_property
    def spelling(self) -> Spelling:
        affixes = ("continuing_subword_prefix", "end_of_word_suffix")
        return Spelling(
            self.inner.get_vocab(),
            {number: token.content for number, token in self.added.items()},
            self.unknown_id,
            self._byte_level,
            [self._model.get(key) or "" for key in affixes],
        )


def _plain(file: bytes) -> dict[str, Any]:
    """Drop what a saved tokenizer keeps from its last use."""
    parts: dict[str, Any] = json.loads(file)
    parts["truncation"] = parts["padding"] = None
    if "dropout" in parts["model"]:
        parts["model"]["dropout"] = None
    # With trimmed offsets, a token of white space alone would have no width.
    processor = json.dumps(parts.get("post_processor"))
    parts["post_processor"] = json.loads(
        processor.replace('"trim_offsets": true', '"trim_offsets": false')
    )
    return parts


def _add_tokens(built: Any, parts: dict[str, Any], definition: Definition) -> None:
    known = {token["content"] for token in parts.get("added_tokens", ())}
    special = definition.special_tokens()
    for token in (*definition.added_tokens(), *({"content": each} for each in special)):
        if token["content"] not in known:
            known.add(token["content"])
            is_special = bool(token.get("special")) or token["content"] in special
            flags: dict[str, Any] = {"normalized": not is_special} | token | {"special": is_special}
            built.add_tokens([tokenizers.AddedToken(flags.pop("content"), **flags)])
