"""decontaminate's overlap against its definition, and on a real benchmark in disguise."""

import gzip
import json
import math
import random
from collections import Counter

import pytest

from support import reference
from support.sql import column, create, messages, operate, rows


def plain_words(text):
    return [w for w in reference.words(text, "simple_casefold") if len(w) > 1 or w.isdigit()]


def trigrams(text):
    words = plain_words(text)
    return list(zip(words, words[1:], words[2:], strict=False))


def overlaps(document, target):
    """The overlap of a document with each text of a target."""
    grams = {
        key: set(trigrams(text))
        for key, text in target.items()
        if len({word for word in plain_words(text) if not word.isdigit()}) >= 6
    }
    holders = Counter(gram for own in grams.values() for gram in own)
    places = trigrams(document)

    def weigh(some):
        return sum(math.log(1 + len(grams) / holders[gram]) for gram in some)

    found = {}
    for key, own in grams.items():
        reach = len(plain_words(target[key])) + 10
        windows = [
            own.intersection(places[max(place - reach, 0) : place + reach + 1])
            for place, gram in enumerate(places)
            if gram in own and holders[gram] <= 50
        ]
        found[key] = max(map(weigh, windows), default=0) / weigh(own)
    return found


def test_overlap_equals_its_definition(db):
    rng = random.Random(1)
    vocabulary = [f"w{n}" for n in range(12)] + ["a", "B", "7", "42"]

    def words(longest):
        return rng.choices(vocabulary, k=rng.randint(0, longest))

    def quote():
        kept = [word for word in rng.choice(items) if rng.random() < 0.95]
        cut = rng.randint(0, len(kept))
        return kept[:cut] + words(rng.choice([0, 60])) + kept[cut:] + words(30)

    stem = ["which", "of", "the", "following"]
    items = [stem * rng.randint(0, 1) + words(25) for _ in range(160)]
    target = {f"item {n}": " ".join(item) for n, item in enumerate(items)}
    docs = {n: " ".join(w for _ in range(rng.randint(0, 4)) for w in quote()) for n in range(120)}
    create(db, "target", "id text, text text", target.items())
    create(db, "docs", "id int, text text", docs.items())

    # No text is long enough for a run, so only overlap decides.
    operate(db, "decontaminate", "docs", "target", "chosen", ngram=100, min_words=100, overlap=0.61)
    decisions = rows(db, "SELECT id, kept, score, matched_ids FROM chosen_decisions")
    for key, kept, score, matched_ids in decisions:
        expected = overlaps(docs[key], target)
        assert score == pytest.approx(max(expected.values()), abs=1e-5)
        assert matched_ids == (sorted(n for n in expected if expected[n] >= 0.61) or None)
        assert kept == (matched_ids is None)
    assert 20 < sum(kept for _, kept, _, _ in decisions) < 100


def test_every_row_that_shares_a_run_is_named(db):
    rng = random.Random(2)

    def text(longest):
        return " ".join(rng.choices("abc", k=rng.randint(0, longest)))

    target = {n: text(20) for n in range(40)}
    docs = {n: text(600) for n in range(20)}
    create(db, "target", "id int, text text", target.items())
    create(db, "docs", "id int, text text", docs.items())
    for ngram, min_words in (9, 3), (8, 5), (9, 8), (8, 8):
        operate(db, "decontaminate", "docs", "target", "chosen", ngram=ngram, min_words=min_words)
        for key, matched_ids in rows(db, "SELECT id, matched_ids FROM chosen_decisions"):
            assert set(matched_ids or []) == {
                str(n)
                for n in target
                if reference.shared_runs(docs[key], [target[n]], ngram, min_words)
            }


def test_only_new_uses_the_stored_target_until_it_changes(db):
    first, second = "one two three four five six seven", "red green blue cyan pink teal grey"
    create(db, "target", "id text, text text", [("q1", first)])
    create(db, "docs", "id int, text text", [(1, second)])
    operate(db, "decontaminate", "docs", "target", "chosen")

    def refresh(change):
        db.execute(change)
        with messages(db) as received:
            db.execute("SELECT curate.refresh('chosen', only_new => true)")
        leaks = rows(db, "SELECT id, matched_ids FROM chosen_decisions WHERE NOT kept")
        return dict(leaks), any("in full" in message for message in received)

    assert refresh(f"INSERT INTO docs VALUES (2, '{first}')") == ({2: ["q1"]}, False)
    assert refresh("UPDATE target SET id = 'q2'") == ({2: ["q2"]}, True)
    assert refresh(f"UPDATE target SET text = '{second}'") == ({1: ["q2"]}, True)


def read(shared_data, name):
    with gzip.open(shared_data / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def as_quiz(item):
    choices = [f"{label}. {choice}" for label, choice in zip("ABCD", item["choices"], strict=True)]
    return "\n".join([item["question"], *choices, "Answer: B"])


def reworded(item):
    words = item["text"].split()
    changed = ["other" if n % 10 == 0 else word for n, word in enumerate(words, 1)]
    return " ".join(changed) if len(words) >= 30 else None


@pytest.mark.parametrize(("disguise", "share"), [(as_quiz, 0.99), (reworded, 0.95)])
def test_disguised_items_are_found(db, shared_data, disguise, share):
    items = read(shared_data, "targets/mmlu")
    docs = {item["id"]: f"Try this!\n{text}\nNext" for item in items if (text := disguise(item))}
    create(db, "bench", "id int, text text", [(item["id"], item["text"]) for item in items])
    create(db, "docs", "id int, text text", docs.items())
    operate(db, "decontaminate", "docs", "bench", "chosen")
    found = column(db, "SELECT id FROM chosen_decisions WHERE id::text = ANY (matched_ids)")
    assert len(found) >= share * len(docs) > 3000


def test_innocent_documents_stay(db, shared_data):
    items = [read(shared_data, f"targets/{name}") for name in ("mmlu", "gsm8k", "math")]
    docs = [read(shared_data, f"corpora/{name}") for name in ("dclm", "pile")]
    for table, parts in ("bench", items), ("docs", docs):
        create(db, table, "id int, text text", enumerate(r["text"] for p in parts for r in p))
    summary = operate(db, "decontaminate", "docs", "bench", "chosen")
    assert summary.rows_in - summary.rows_out <= summary.rows_in / 5000
