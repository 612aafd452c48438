"""dedup and decontaminate against their definitions, on random corpora."""

import random
import re
import uuid

import pytest

from support import reference
from support.sql import create, messages, operate, rows


@pytest.mark.parametrize("key_type", ["bigint", "text", "uuid"])
def test_dedup(db, key_type):
    rng = random.Random(9)
    make_key = {
        "bigint": lambda: rng.randrange(-(2**63), 2**63),
        "text": lambda: "".join(rng.choices("aB_é0 ", k=rng.randrange(20))),
        "uuid": lambda: uuid.UUID(int=rng.getrandbits(128)),
    }[key_type]
    docs = {make_key(): "".join(rng.choices("aA ", k=rng.randrange(6))) for _ in range(2000)}
    create(db, "docs", f"id {key_type}, text text", docs.items())
    first = {}
    for key in sorted(docs):
        first.setdefault(docs[key], key)

    operate(db, "dedup", "docs", "chosen")
    assert dict(rows(db, "SELECT text, id FROM chosen")) == first
    assert dict(rows(db, "SELECT id, duplicate_of FROM chosen_decisions WHERE NOT kept")) == {
        key: first[text] for key, text in docs.items() if first[text] != key
    }


def test_decontaminate(db):
    rng = random.Random(10)

    def text(longest):
        words = rng.choices(
            ["aa", "Aa", "bb", "aabb", "жж", "Жж", "x" * 20], k=rng.randint(0, longest)
        )
        return "".join(word + rng.choice([" ", "\n", "? "]) for word in words)

    outcomes = set()
    for _ in range(25):
        docs = {key: text(30) for key in range(80)}
        target = [(text(12), text(6)) for _ in range(5)] + [("y " * 9, None)]
        create(db, "docs", "id int, text text", docs.items())
        create(db, "target", "text text, question text", target)
        ngram = rng.randint(2, 8)
        options = {"ngram": ngram, "min_words": rng.randint(2, ngram)}
        operate(
            db,
            "decontaminate",
            "docs",
            "target",
            "chosen",
            target_columns="{text,question}",
            **options,
        )
        texts = [each for row in target for each in row]
        for key, kept, matched in rows(db, "SELECT id, kept, matched FROM chosen_decisions"):
            shared = reference.shared_runs(docs[key], texts, **options)
            assert matched in (shared or {None})
            assert kept == (not shared)
            outcomes.add(kept)
    assert outcomes == {True, False}


def test_decontaminate_counts_the_texts_that_are_too_short(corpus):
    create(corpus, "short", "text text", [("one two",)] * 37 + [("w " * 8,)])
    with messages(corpus) as received:
        operate(corpus, "decontaminate", "docs", "short", "chosen")
    assert any(re.match(r"NOTICE: .*\b37\b", message) for message in received), received
