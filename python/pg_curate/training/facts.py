"""Where a text's facts are: in its markup, or in a column of spans.

A span is a half-open range of code points in the stored text, markup included. The model sees
the text without its markup.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

Span = tuple[int, int]

_START, _END, _LOOKUP = "<|start_of_fact|>", "<|end_of_fact|>", "[dblookup("
MARKS = _START, _END, _LOOKUP
# Bounded, and with one way to match, so that unfinished lookups take linear time.
_MARKUP = re.compile(
    r"<\|(?:start|end)_of_fact\|>"
    r"|\[dblookup\((?:(?!\[dblookup\(|\) ?->).){0,1000}\) ?->"
    r"(?P<value>(?:[^][]|\[[^][]{0,200}\]){0,2000})\] ?"
)
_WORD = re.compile(r"\w+")
# How many characters of other prose may come between a lookup and its answer.
_REACH = 100


def has_markup(text: str) -> bool:
    return _START in text or _END in text or _LOOKUP in text


def marked_spans(text: str) -> list[Span]:
    """Return the answers that the markup names, in order."""
    if not has_markup(text):
        return []
    spans: list[Span] = []
    opened = None
    marks = list(_MARKUP.finditer(text))
    for mark, following in zip(marks, [*marks[1:], None], strict=False):
        if mark[0] == _START:
            if opened is not None:
                raise ValueError(f"{_START} at character {mark.start()} is inside another fact")
            opened = mark.end()
        elif mark[0] == _END:
            if opened is None:
                raise ValueError(f"{_END} at character {mark.start()} closes no fact")
            spans.append((opened, mark.start()))
            opened = None
        elif opened is None:
            limit = following.start() if following else len(text)
            spans.append(_answer(text, mark["value"].strip(), mark.end(), limit))
    if opened is not None:
        raise ValueError(f"the fact at character {opened} has no {_END}")
    return [(start, end) for start, end in spans if start < end]


def _answer(text: str, value: str, start: int, limit: int) -> Span:
    """Find where the prose after a lookup states its value. The span is empty if it does not.

    The prose often rewords: "February 9, 1936" stands before "9 February 1936". The answer then
    runs from the first to the last of the value's words.
    """
    prose = text[start : min(limit, start + len(value) + _REACH)].partition("\n")[0]
    at = prose.find(value)
    if at == 0 or (at > 0 and not prose[at - 1].isalnum()):
        return start + at, start + at + len(value)
    wanted = set(_WORD.findall(value.casefold()))
    found = []
    for word in _WORD.finditer(prose):
        if word[0].casefold() in wanted:
            wanted.remove(word[0].casefold())
            found.append(word)
    return (start + found[0].start(), start + found[-1].end()) if found else (start, start)


def strip_markup(text: str, spans: Sequence[Span]) -> tuple[str, list[Span]]:
    """Return the text that the model sees, and where `spans` lie in it."""
    if not has_markup(text):
        return text, list(spans)
    cuts = [(0, 0), *(mark.span() for mark in _MARKUP.finditer(text))]
    removed = list(accumulate(end - start for start, end in cuts))

    def move(position: int) -> int:
        last = bisect_right(cuts, position, key=lambda cut: cut[0]) - 1
        return max(position, cuts[last][1]) - removed[last]

    return _MARKUP.sub("", text), [(move(start), move(end)) for start, end in spans]


def listed_spans(value: Any, length: int) -> list[Span]:
    """Read a range, a pair, or a list of either, from SQL or JSON, for a text of `length`."""
    try:
        if isinstance(value, str):
            value = json.loads(value)
        if not value:
            return []
        single = not isinstance(value, Sequence) or isinstance(value[0], int)
        spans = sorted(set(map(as_span, [value] if single else filter(None, value))))
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"spans must be ranges or [start, end] pairs, not {value!r:.80}") from None
    for start, end in spans:
        if not 0 <= start < end <= length:
            raise ValueError(f"span [{start}, {end}) is not within the text's {length} characters")
    for first, second in pairwise(spans):
        if second[0] < first[1]:
            raise ValueError(f"spans {list(first)} and {list(second)} overlap")
    return spans


def as_span(item: Any) -> Span:
    if hasattr(item, "lower_inc"):
        item = item.lower, item.upper
    elif isinstance(item, dict):
        item = item["start"], item["end"]
    start, end = item
    if not (isinstance(start, int) and isinstance(end, int)):
        raise TypeError
    return start, end


def is_masked(span: Span, masked: Sequence[Span]) -> bool:
    """Test by containment, because a multirange merges neighbouring spans. `masked` is in order."""
    before = bisect_right(masked, span[0], key=lambda each: each[0])
    return before > 0 and span[1] <= masked[before - 1][1]
