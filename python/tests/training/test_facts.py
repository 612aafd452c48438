"""Fact markup and columns of spans."""

import gzip
import json
import random

import pytest

from pg_curate.training.facts import listed_spans, marked_spans, strip_markup


def answers(text):
    spans = marked_spans(text)
    plain, moved = strip_markup(text, spans)
    found = [text[start:end] for start, end in spans]
    assert [plain[start:end] for start, end in moved] == found
    return plain, found


def test_spans_survive_the_removal_of_any_mix_of_markup():
    rng = random.Random(0)
    for _ in range(300):
        text, plain, facts = "", "", []
        for _ in range(rng.randrange(6)):
            word = "".join(rng.choices("ab東😀é", k=rng.randint(1, 4)))
            forms = [word, f"<|start_of_fact|>{word}<|end_of_fact|>"]
            form = rng.choice([*forms, f"[dblookup('E (x)', 'R') -> {word}] {word}"])
            gap = rng.choice(["", " ", "\n"])
            text, plain = text + form + gap, plain + word + gap
            facts += [word] * (form != word)
        assert answers(text) == (plain, facts)


@pytest.mark.parametrize(
    ("value", "prose", "found"),
    [
        ("Easy A", '2010\'s "Easy A", starring', ["Easy A"]),
        ("February 9, 1936", "9 February 1936) was an", ["9 February 1936"]),
        ("airship, balloon", "airship or balloon, which", ["airship or balloon"]),
        ("Nephew", "Augustus Earle", []),
        ("1", "2012, one locality", []),
        ("Oslo", "the city.\nOslo is", []),
        ("a [b] c", "a [b] c d", ["a [b] c"]),
    ],
)
def test_a_lookups_answer_is_found_in_reworded_prose(value, prose, found):
    assert answers(f"x [dblookup('E', 'R') -> {value}] {prose}") == (f"x {prose}", found)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a <|start_of_fact|>b", "has no <|end_of_fact|>"),
        ("a<|end_of_fact|>", "closes no fact"),
        ("<|start_of_fact|>a<|start_of_fact|>b<|end_of_fact|>", "inside another fact"),
    ],
)
def test_unbalanced_markup_is_refused(text, message):
    with pytest.raises(ValueError) as error:
        marked_spans(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("head", "tail"),
    [("", "[dblookup('a') -> "), ("[dblookup(", ") -> a"), ("[dblookup() ->", " ")],
)
def test_unfinished_lookups_stay_text(head, tail):
    text = (head + tail * 2000) * 50
    assert answers(text) == (text, [])


def test_real_annotations(shared_data):
    with gzip.open(shared_data / "facts/lmlm.jsonl.gz") as lines:
        found = [answers(json.loads(line)["annotated_text"]) for line in lines]
    assert found[0][1][:3] == ["August 16, 1801", "American", "painter"]
    assert not any("[dblookup" in plain for plain, _ in found)
    # Of 7,136 lookups, the rest give a value that the prose does not state.
    assert sum(len(facts) for _, facts in found) == 6_786


@pytest.mark.parametrize(
    "value", [[[4, 6], [1, 4]], "[[1, 4], [4, 6]]", [{"start": 1, "end": 4}, [4, 6], [4, 6], None]]
)
def test_listed_spans(value):
    assert listed_spans(value, 6) == [(1, 4), (4, 6)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[0, 7]], "not within"),
        ([[-1, 2]], "not within"),
        ([[3, 2]], "not within"),
        ([[0, 3], [2, 4]], "overlap"),
        ([[0.5, 2]], "must be ranges"),
        ("Oslo", "must be ranges"),
        (5, "must be ranges"),
    ],
)
def test_bad_spans_are_refused(value, message):
    with pytest.raises(ValueError, match=message):
        listed_spans(value, 6)
