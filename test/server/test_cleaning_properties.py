"""dedup, decontaminate and sample against their definitions, on random corpora."""

import random
import re
import uuid
from fractions import Fraction

import pytest

from support import reference
from support.corpus import TOPICS, documents
from support.sql import column, create, messages, operate, rows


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


@pytest.mark.parametrize("grouping", ["none", "groups", "weights"])
def test_sample_fills_its_budget(corpus, grouping):
    rng = random.Random(grouping)
    sizes = {key: len(reference.words(text)) for key, text, _ in documents()}
    for seed in range(8):
        keep = Fraction(rng.randint(1, 99), 100)
        options = {"keep": float(keep), "seed": seed}
        groups = {topic: [key for key, _, own in documents() if own == topic] for topic in TOPICS}
        if grouping == "none":
            groups = {None: list(sizes)}
        else:
            options["group_by"] = "topic"
        budgets = {name: keep * sum(map(sizes.get, keys)) for name, keys in groups.items()}
        if grouping == "weights":
            weights = {name: rng.randint(1, 9) for name in groups}
            create(corpus, "weights", "name text, weight float8", weights.items())
            options["weights"] = "weights"
            whole = sum(budgets.values()) / sum(weights.values())
            budgets = {name: whole * weight for name, weight in weights.items()}

        summary = operate(corpus, "sample", "docs", "chosen", **options)
        kept = set(column(corpus, "SELECT id FROM chosen"))
        assert summary.words_out == sum(map(sizes.get, kept))
        for name, keys in groups.items():
            spare = budgets[name] - sum(sizes[key] for key in keys if key in kept)
            left = [sizes[key] for key in keys if key not in kept and sizes[key]]
            assert spare >= 0
            assert not left or spare < max(left) + 1  # A divided budget is rounded down.


def test_sample_favours_neither_short_nor_early_documents(db):
    db.execute("""CREATE TABLE docs AS SELECT id, repeat('w ', 1 + id % 2 * 30) AS text
                  FROM generate_series(0, 7999) id""")
    operate(db, "sample", "docs", "chosen", keep=0.25)
    shares = column(
        db, "SELECT avg(kept::int)::float8 FROM chosen_decisions GROUP BY id % 2, id / 4000"
    )
    assert shares == pytest.approx([0.25] * 4, abs=0.04)


def test_sample_names_a_group_with_too_few_words(corpus):
    create(corpus, "weights", "name text, weight float8", [("art", 8), ("Law", 1), ("absent", 1)])
    with messages(corpus) as received:
        operate(corpus, "sample", "docs", "chosen", keep=0.5, group_by="topic", weights="weights")
    said = " ".join(received)
    assert "'art'" in said and "'absent'" in said and "Law" not in said
