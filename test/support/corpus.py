"""A small generated corpus, and one call of every operation on it."""

import json
import random
from functools import cache
from pathlib import Path

from support.classifiers import create_classifier
from support.sql import call, column, create, rows

VOCABULARY = [f"w{n}" for n in range(400)]
WEIGHTS = [1 / rank for rank in range(1, len(VOCABULARY) + 1)]
TOPICS = ["art", "Law", "science", None]

# Each label has its operation, the relations that follow the corpus, and its options.
OPERATIONS = {
    label: (path.stem, given["relations"], given["options"])
    for path in sorted(Path(__file__).with_name("calls").glob("*.json"))
    for label, given in json.loads(path.read_text()).items()
}


def line(rng, longest=12):
    return " ".join(rng.choices(VOCABULARY, WEIGHTS, k=rng.randint(1, longest)))


def document(rng, lines=8):
    """Text with what real corpora have: boilerplate, blank lines, and nothing at all."""
    if rng.random() < 0.1:
        return rng.choice([None, "", "...", "w1 w2", "Café w3\n"])
    usual = ["", "* * *", "w0 w7", "all rights reserved"]
    return "\n".join(
        rng.choice(usual) if rng.random() < 0.3 else line(rng) for _ in range(rng.randint(1, lines))
    )


@cache
def documents(count=600):
    rng = random.Random(count)
    return [(key, document(rng), rng.choice(TOPICS)) for key in range(1, count + 1)]


def create_corpus(db, count=600, key="bigint"):
    """Make the tables docs, target, losses and classifier."""
    rng = random.Random(0)
    create(db, "docs", f"id {key}, text text, topic text", documents(count))
    create(db, "target", "text text", [(line(rng),) for _ in range(60)])
    losses = [(n, rng.randint(0, 40) / 7) for n in range(1, count + 1) if n % 10]
    create(
        db,
        "losses",
        f"id {key}, loss float8, correct boolean",
        [(*each, each[1] < 2) for each in losses],
    )
    create_classifier(db, "classifier")


def statement(label, corpus="docs", output="chosen"):
    operation, relations, options = OPERATIONS[label]
    return call(operation, corpus, *relations, output, replace=True, **options)


def run(db, label, corpus="docs", output="chosen"):
    """Run an operation and return all that it decided, in a form that can be compared."""
    summary = db.execute(statement(label, corpus, output)).fetchone()
    return summary[1:], selection(db, output)


def selection(db, output="chosen"):
    """The decisions and the kept texts of an output."""
    decisions = column(db, f"SELECT d::text FROM {output}_decisions d")
    return sorted(decisions), dict(rows(db, f"SELECT id, text FROM {output}"))
