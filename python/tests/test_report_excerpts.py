"""The report's excerpts quote only what is there, and mark only what was decided."""

import random

import pytest

from pg_curate.reporting import excerpts


def random_spans(rng, low, high):
    edges = sorted(rng.sample(range(low, high), 2 * rng.randrange(min(8, (high - low) // 2) + 1)))
    return list(zip(edges[::2], edges[1::2], strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_an_excerpt_is_a_stretch_of_the_text_with_its_spans_marked(seed):
    rng = random.Random(seed)
    for _ in range(200):
        size = rng.randrange(1, 2000)
        text = "".join("\n" if rng.random() < 0.03 else chr(0x4E00 + n) for n in range(size))
        spans = random_spans(rng, 0, size + 1)
        pieces = [piece for piece in excerpts.marked(text, spans) if piece[0] != "…"]
        assert "".join(part for part, _ in pieces) in text
        assert any(mark for _, mark in pieces) == bool(spans)
        for part, mark in pieces:
            for place in (ord(char) - 0x4E00 for char in part if char != "\n"):
                assert mark == any(start <= place < end for start, end in spans)


@pytest.mark.parametrize("seed", range(3))
def test_lines_are_struck_out_if_they_were_removed(seed):
    rng = random.Random(seed)
    for _ in range(200):
        count = rng.randrange(1, 60)
        removed = random_spans(rng, 1, count + 2)
        pieces = excerpts.without_lines("\n".join(map(str, range(1, count + 1))), removed)
        assert any(gone for _, gone in pieces) == bool(removed)
        for part, gone in pieces:
            for number in (int(word) for word in part.split() if word.isdigit()):
                assert gone == any(start <= number < end for start, end in removed)


@pytest.mark.parametrize(
    ("text", "other", "shared"),
    [
        (
            "Quiz: WHICH is wet? A. water B. sand. Buy!",
            "which is wet water sand",
            "WHICH is wet? A. water B. sand",
        ),
        ("問題：日本の首都はどこか。広告", "日本の首都はどこか", "日本の首都はどこか"),
    ],
)
def test_shared_words(text, other, shared):
    assert [text[start:end] for start, end in excerpts.compare(text, other)[0]] == [shared]


def test_the_item_that_is_shown_is_the_one_that_leaked_whole():
    items = {"a": "which of these is true of cats", "b": "which of these is true of dogs", "c": ""}
    assert excerpts.most_shared("Quiz: which of these is true of dogs?", items) == "b"


def test_what_a_measure_of_repetition_counts():
    text = "a b c x\na b c y\n\na b c x\n\nb c"

    def found(measure):
        return [text[start:end] for start, end in excerpts.repeated(text, measure)]

    assert found("top_2gram") == ["b c"] * 4
    assert found("repeated_4grams") == found("repeated_lines") == ["a b c x"] * 2
    assert found("repeated_paragraphs") == found("words") == []
