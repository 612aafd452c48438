"""Cuts a text down to the part that shows a decision, and marks what the decision was about."""

from collections import Counter
from itertools import groupby, pairwise

import regex

Span = tuple[int, int]
Piece = tuple[str, bool]
"""Some text, and whether the operation took it out or acted on it."""

_CHARS = 600
_LINES = 12
_RUNS = 5
_RUN_CHARS = 480
_RUN_LINES = 6
# Scripts without spaces match by character. The labels of a quiz's choices do not count.
_WORD = regex.compile(
    r"(?V1)[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    r"|(?![A-Za-z]\b)[\w--[_\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"
)


def marked(text: str, spans: list[Span], focus: int | None = None) -> list[Piece]:
    """Show the text around a position, which by default is where the first span starts."""
    if focus is None:
        focus = spans[0][0] if spans and spans[0][0] < len(text) else 0
    start = focus - len(_tail(text[:focus], _CHARS // 4, _LINES // 4))
    end = start + len(_head(text[start:], _CHARS, _LINES))
    edges = [start, *(min(max(edge, start), end) for span in spans for edge in span), end]
    pieces = [(text[a:b], n % 2 == 1) for n, (a, b) in enumerate(pairwise(edges)) if a < b]
    return [("…", False)] * (start > 0) + pieces + [("…", False)] * (end < len(text))


def without_lines(text: str, removed: list[Span]) -> list[Piece]:
    """Show the first few runs of kept and removed lines. A long run keeps its two ends."""
    lines = text.split("\n")
    edges = [0, *(min(edge - 1, len(lines)) for span in removed for edge in span), len(lines)]
    runs = [
        ("\n".join(lines[a:b]), n % 2 == 1) for n, (a, b) in enumerate(pairwise(edges)) if a < b
    ]
    runs = [run for run in runs if run[0].strip()]
    shown = [(_ends(run), gone) for run, gone in runs[:_RUNS]]
    return shown + [("…", False)] * (len(runs) > _RUNS)


def compare(text: str, other: str) -> tuple[list[Span], list[Span]]:
    """Return the runs of words that `other` has too, by word 3-grams, and those that it lacks."""
    known = _trigrams(other)
    size = max(map(len, known), default=1)
    found = list(_WORD.finditer(text))
    words = [word[0].casefold() for word in found]
    shared = [False] * len(words)
    for n in range(len(words) - size + 1):
        if tuple(words[n : n + size]) in known:
            shared[n : n + size] = [True] * size
    sides: tuple[list[Span], list[Span]] = ([], [])
    for is_shared, group in groupby(range(len(words)), shared.__getitem__):
        run = list(group)
        sides[not is_shared].append((found[run[0]].start(), found[run[-1]].end()))
    return sides


def repeated(text: str, measure: str) -> list[Span]:
    """Return what a measure of repetition counts, such as top_2gram or repeated_lines."""
    if grams := regex.fullmatch(r"(?:top|repeated)_(\d+)grams?", measure):
        size, units = int(grams[1]), list(regex.finditer(r"\S+", text))
    elif measure.startswith(("repeated_line", "repeated_paragraph")):
        size, units = 1, list(regex.finditer(r".+" if "line" in measure else r".+(\n.+)*", text))
    else:
        return []
    runs = [tuple(unit[0] for unit in units[n : n + size]) for n in range(len(units) - size + 1)]
    counts = dict(Counter(runs).most_common(1 if measure.startswith("top") else None))
    spans: list[Span] = []
    for n, run in enumerate(runs):
        if counts.get(run, 0) > 1 and run[0].strip():
            start, end = units[n].start(), units[n + size - 1].end()
            spans.append((spans.pop()[0] if spans and start < spans[-1][1] else start, end))
    return spans


def replaced(text: str, spans: list[Span], placeholders: list[str]) -> list[Piece]:
    """Show the text with the placeholders in it, and mark those."""
    parts, marks, size, at = [], [], 0, 0
    for (start, end), placeholder in zip(spans, placeholders, strict=True):
        if start >= len(text):
            break
        size += start - at + len(placeholder)
        parts += [text[at:start], placeholder]
        marks.append((size - len(placeholder), size))
        at = end
    return marked("".join([*parts, text[at:]]), marks)


def most_shared(text: str, others: dict[str, str]) -> str:
    """Return the name of the other text of which `text` holds the largest share."""
    held = _trigrams(text)
    grams = {name: _trigrams(other) for name, other in sorted(others.items())}
    return max(grams, key=lambda name: len(grams[name] & held) / max(len(grams[name]), 1))


def _trigrams(text: str) -> set[tuple[str, ...]]:
    """A text of fewer than three words has one, of them all."""
    words = [word.casefold() for word in _WORD.findall(text)]
    return {tuple(words[n : n + 3]) for n in range(max(len(words) - 2, bool(words)))}


def _head(text: str, chars: int, lines: int) -> str:
    return "\n".join(text[:chars].split("\n")[:lines])


def _tail(text: str, chars: int, lines: int) -> str:
    return "\n".join(text[-chars:].split("\n")[-lines:])


def _ends(run: str) -> str:
    if _head(run, _RUN_CHARS, _RUN_LINES) == run:
        return run
    half = _RUN_CHARS // 2, _RUN_LINES // 2
    return f"{_head(run, *half)} […] {_tail(run, *half)}"
