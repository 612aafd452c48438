"""The extension's four tokenizers, for use where there is no database.

This follows src/text/, limits included, so that both find the same words.
"""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex

from pg_curate.errors import CurateError

TOKENIZERS = ("standard", "simple", "standard_casefold", "simple_casefold")

_WORD = r"[\p{L}\p{N}_]"
_EXTENDS = r"[\p{M}\u200c\u200d]"
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_SCRIPTS = "".join(rf"\p{{Script={script}}}" for script in _UNSPACED_SCRIPTS)
# Several scripts share the ideographic closing mark and the kana prolonged sound mark.
_DICTIONARY = rf"[[\p{{L}}\p{{Nl}}]&&[{_SCRIPTS}\u3006\u30fc]]"
# What NFKC may join to the character before it. The last five become marks on the way.
_ATTACHED = r"[\P{ccc=0}\p{NFKC_QC=Maybe}\u0f73\u0f75\u0f81\uff9e\uff9f]"

_MAX_MARKS = 30
_MAX_RUN_BYTES = 17_000_000
_STRETCH_UNITS = 4096

_TOO_MANY_MARKS = regex.compile(rf"{_ATTACHED}{{{_MAX_MARKS}}}(?={_ATTACHED})")
_JOINS = regex.compile(rf"{_WORD}|{_EXTENDS}|{_ATTACHED}")
_SIMPLE_RUN = regex.compile(rf"{_WORD}+")
_STANDARD_RUN = regex.compile(rf"{_WORD}[{_WORD}{_EXTENDS}]*", regex.V1)
_STRETCH = regex.compile(
    rf"{_DICTIONARY}[{_DICTIONARY}{_EXTENDS}]{{0,{_STRETCH_UNITS - 1}}}", regex.V1
)


def check_tokenizer(name: str) -> None:
    if name not in TOKENIZERS:
        raise CurateError(f'unknown tokenizer "{name}"; use one of {", ".join(TOKENIZERS)}')


def words(text: str, tokenizer: str = "standard") -> list[str]:
    """Return what curate.words returns."""
    check_tokenizer(tokenizer)
    normal = _normalize(_cut_long_runs(text), fold=tokenizer.endswith("_casefold"))
    if tokenizer.startswith("simple"):
        return _SIMPLE_RUN.findall(normal)
    return [word for run in _STANDARD_RUN.findall(normal) for word in _split_run(run)]


def _cut_long_runs(text: str) -> str:
    """Put a space wherever a run without a separator reaches the limit."""
    if 4 * len(text) <= _MAX_RUN_BYTES:
        return text

    def cut(run: regex.Match[str]) -> str:
        rest, parts = run[0].encode(), []
        while rest:
            parts.append(rest[:_MAX_RUN_BYTES].decode(errors="ignore"))
            rest = rest[len(parts[-1].encode()) :]
        return " ".join(parts)

    separators = [c for c in {" ", *text} if not _JOINS.match(unicodedata.normalize("NFKD", c))]
    return regex.sub(f"[^{regex.escape(''.join(separators))}]+", cut, text)


def _normalize(text: str, fold: bool) -> str:
    # Reordering marks takes quadratic time, so a long run of them is normalised in parts.
    cuts = [0, *(marks.end() for marks in _TOO_MANY_MARKS.finditer(text)), len(text)]
    parts = [unicodedata.normalize("NFKC", text[start:end]) for start, end in pairwise(cuts)]
    if fold:
        parts = [unicodedata.normalize("NFKC", part.casefold()) for part in parts]
    return "".join(parts)


def _split_run(run: str) -> Iterator[str]:
    """Split the stretches of a run that are in scripts written without spaces."""
    start = 0
    while stretch := _STRETCH.search(run, start):
        if stretch.start() > start:
            yield run[start : stretch.start()]
        # A character that straddles the limit decodes as one replacement, and so still counts.
        units = stretch[0].encode("utf-16-le")[: 2 * _STRETCH_UNITS]
        length = len(units.decode("utf-16-le", "replace"))
        found = _dictionary_words(stretch[0][:length])
        start = stretch.start() + length
        # The limit may have cut the last word, so leave it for the next stretch.
        if len(units) == 2 * _STRETCH_UNITS and start < len(run) and len(found) > 1:
            start -= len(found.pop())
        yield from found
    if start < len(run):
        yield run[start:]


def _dictionary_words(stretch: str) -> list[str]:
    try:
        from icu4py.breakers import WordBreaker
    except ImportError as error:
        raise CurateError(
            f"splitting \"{stretch[:10]}\" into words needs ICU: pip install 'pg_curate[icu]'"
        ) from error
    return list(WordBreaker(stretch, ""))
