"""Finds where each token lies in its text, which `tokenizers` 1.0 does not say.

The tokens are spelled out, and the spelling is laid over the text. For most models the two are
equal. For others they differ in white space, case, accents or Unicode's normal form.
"""

import re
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pg_curate.errors import CurateError

_UNKNOWN = "\uffff"
_STRIDE = 64

# A byte-level vocabulary writes printable bytes as themselves, and the others from U+0100 on.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0x100)} - {0xAD}
_BYTES = {0x100 + n: byte for n, byte in enumerate(sorted(set(range(256)) - _PRINTABLE))}


class Spelling:
    def __init__(
        self,
        vocabulary: dict[str, int],
        added: dict[int, str],
        unknown: int | None,
        byte_level: bool,
        affixes: list[str],
    ) -> None:
        def spelled(token: str) -> bytes:
            token = token.removeprefix(affixes[0]).removesuffix(affixes[1])
            if byte_level:
                return token.translate(_BYTES).encode("latin-1", "replace")
            if re.fullmatch(r"<0x[0-9A-F]{2}>", token):
                return bytes.fromhex(token[3:5])
            return token.replace("▁", " ").encode()

        self._bytes = np.full(max([*vocabulary.values(), *added]) + 1, b"", dtype=object)
        for token, number in vocabulary.items():
            self._bytes[number] = spelled(token)
        for number, token in added.items():
            self._bytes[number] = token.encode()
        if unknown is not None:
            self._bytes[unknown] = _UNKNOWN.encode()
        self._lengths = np.array(list(map(len, self._bytes)), np.int64)

    def offsets(self, text: str, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return each token's start and end. One with a part of a character covers all of it."""
        data = b"".join(self._bytes[ids].tolist())
        ends = self._lengths[ids].cumsum()
        begun = np.zeros(len(data) + 1, np.int64)
        np.cumsum(np.frombuffer(data, np.uint8) & 0xC0 != 0x80, out=begun[1:])
        starts = np.minimum(ends - self._lengths[ids] + 1, len(data))
        first, last = begun[starts] - 1, begun[ends]
        if (spelled := data.decode(errors="replace")) != text:
            lows, highs = _aligned(spelled, text)
            first, last = lows[first], highs[last - 1]
        return np.stack([first, last], axis=1)


def _aligned(spelled: str, text: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the start and end in `text` of each character of `spelled`."""
    lows, highs = np.zeros((2, len(spelled)), np.int64)
    i = j = 0
    while i < len(spelled):
        run = spelled[i : i + _STRIDE]
        if text.startswith(run, j):
            lows[i : i + len(run)] = np.arange(j, j + len(run))
            highs[i : i + len(run)] = lows[i : i + len(run)] + 1
            i, j = i + len(run), j + len(run)
            continue
        own, others = _step(spelled, i, text, j)
        lows[i : i + own], highs[i : i + own] = j, j + others
        i, j = i + own, j + others
    if any(map(_folded, text[j:])):
        raise _lost(text, j)
    return lows, highs


def _step(spelled: str, i: int, text: str, j: int) -> tuple[int, int]:
    """Return how many characters of each, from these places on, stand for one another."""
    ours, theirs = spelled[i], text[j : j + 1]
    if ours == " " and _spaces(spelled, i) > _spaces(text, j) > 0:
        return 1, 0  # A tokenizer adds its space before the text's own.
    if ours == theirs or (ours.isspace() and theirs.isspace()):
        return 1, 1
    if theirs and not _folded(theirs):
        return 0, 1
    if ours == _UNKNOWN:
        # It stands for a run of characters, up to white space or what the next token spells.
        following, end = _folded(spelled[i + 1 : i + 2])[:1], j + 1
        while end < len(text) and not text[end].isspace():
            if following and _folded(text[end]).startswith(following):
                break
            end += 1
        return 1, end - j
    if not _folded(ours):
        return 1, 0
    own, others, left, right = 1, 1, _folded(ours), _folded(theirs)
    while left != right:
        if right.startswith(left) and i + own < len(spelled):
            left, own = left + _folded(spelled[i + own]), own + 1
        elif left.startswith(right) and j + others < len(text):
            right, others = right + _folded(text[j + others]), others + 1
        else:
            raise _lost(text, j)
    return own, others


def _spaces(text: str, place: int) -> int:
    run = text[place : place + _STRIDE]
    return len(run) - len(run.lstrip())


@cache
def _folded(character: str) -> str:
    """Return what is left of a character after any normalizer: nothing, for white space."""
    parts = unicodedata.normalize("NFKD", character).casefold()
    return "".join(
        c for c in parts if unicodedata.category(c)[0] not in "CMZ" and c not in "▁\ufffd"
    )


def _lost(text: str, place: int) -> CurateError:
    return CurateError(
        f"cannot tell which tokens stand for {text[place : place + 40]!r}, since this tokenizer "
        "rewrites its text; pip install 'tokenizers<1' gives their places"
    )
