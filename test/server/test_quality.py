"""quality() against a plain reference."""

import gzip
import json
import random

import pytest
from psycopg.rows import dict_row

from support import plain_quality
from support.sql import rows

PIECES = [
    *[
        "the",
        "The",
        "of",
        "with",
        "a",
        "b",
        "12",
        "é",
        "語",
        "longer_than_eight",
        "12345678",
        "\x01",
    ],
    *["#", ".", "...", "…", "!", "。", '"', "”", "-", "•"],
    *[" "] * 14,
    *["\n", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u2028", "\u200b"],
]


def assert_as_reference(db, texts):
    query = """SELECT q.* FROM unnest(%s::text[]) WITH ORDINALITY t (text, n),
                    curate.quality(text) q ORDER BY n"""
    measured = db.cursor(row_factory=dict_row).execute(query, [texts]).fetchall()
    for text, measures in zip(texts, measured, strict=True):
        assert measures == plain_quality.quality(text), text


def test_random_texts(db):
    generator = random.Random(0)
    texts = []
    for _ in range(1000):
        phrases = ["".join(generator.choices(PIECES, k=generator.randrange(30))) for _ in range(4)]
        texts.append("".join(generator.choices(phrases, k=generator.randrange(8))))
    assert_as_reference(db, texts)


@pytest.mark.parametrize(
    ("corpus", "stride"),
    [
        ("dclm", 40),
        ("c4", 10),
        ("fineweb_edu", 2),
        ("wikipedia", 5),
        ("pile", 15),
        ("xquad", 7),
        ("ntrex", 7),
    ],
)
def test_real_texts(db, shared_data, corpus, stride):
    with gzip.open(shared_data / "corpora" / f"{corpus}.jsonl.gz", "rt") as file:
        assert_as_reference(db, [json.loads(line)["text"] for line in list(file)[::stride]])


def test_only_the_count_goes_past_a_million_words(db):
    query = """SELECT words, mean_word_length, hash_signs
               FROM curate.quality(repeat('ab ', 1000000) || repeat('#### ', 5))"""
    assert rows(db, query) == [(1000005, 2, 0)]
