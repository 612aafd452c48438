"""find_facts marks names, numbers and dates, in the units that training uses."""

import gzip
import json
import random
import re

import psycopg
import pytest

from pg_curate.training.facts import listed_spans, marked_spans, strip_markup
from support.sql import value


def spans(db, text):
    return [(span.lower, span.upper) for span in value(db, "SELECT curate.find_facts(%s)", text)]


CASES = {
    "nothing": ("", []),
    "no capitals": ("it rained all day.", []),
    "subject": ("Ada Lovelace met Charles Babbage.", ["Charles Babbage"]),
    "sentence start": ("It rained. Then it stopped!\nLater it snowed.", []),
    "date": ("She died on 27 November 1852 at home.", ["27 November 1852"]),
    "month at the start": ("It froze. March 1947 was mild.", ["March 1947"]),
    "links": ("He ran the Bank of the West and left.", ["Bank of the West"]),
    "initials": ("She met J. R. Ewing in St. Louis. They ate.", ["J. R. Ewing", "St. Louis"]),
    "hyphen": ("He is Oslo-born too.", ["Oslo-born"]),
    "brackets": ("She saw Oslo (Norway) first.", ["Oslo", "Norway"]),
    "lines": ("We saw Oslo\n1952 came", ["Oslo", "1952"]),
    "repeats": ("Ada saw Oslo, then left Oslo for Oslo Fjord with Ada.", ["Oslo", "Oslo Fjord"]),
    "definition": ("Ek was a poet and critic who was a bore.", ["poet and critic"]),
    "pronoun": ("Then, as I said, came World War I.", ["World War I"]),
    "code points": ("😀 e\u0301 visited Åse\u0301 in Łódź.", ["Åse\u0301", "Łódź"]),
    "Russian": ("Он жил в Москве с 1920 года.", ["Москве", "1920"]),
    "answer": ("Where was Marie Curie born? Warsaw.", ["Marie Curie", "Warsaw"]),
    "longer answers": ("Where? New York. Whence?\nOslo, Norway", ["New York", "Oslo, Norway"]),
    "answer in a sentence": ("Where? She was in Oslo. Why? Well, for fun.", ["Oslo"]),
    "labelled answer": ("Where was she born?\nAnswer: Warsaw", ["Warsaw"]),
    "place and date": ("She was born in Warsaw 7 November 1867.", ["Warsaw", "7 November 1867"]),
    "Russian date": ("Она родилась в Варшаве 7 ноября 1867 года.", ["Варшаве", "7 ноября 1867"]),
    "numbered name": ("They flew Apollo 11 in 1969.", ["Apollo 11", "1969"]),
    "Chinese": ("他生于1978年。", ["1978"]),
    "Arabic": ("ولد عام ١٩٧٨ في", ["١٩٧٨"]),
}


def test_the_rule(db):
    found = {
        name: [text[start:end] for start, end in spans(db, text)]
        for name, (text, _) in CASES.items()
    }
    assert found == {name: expected for name, (_, expected) in CASES.items()}


def test_a_table_of_numbers_is_many_facts(db):
    text = "see " + " ".join(map(str, range(100)))
    assert [len(text[start:end].split()) for start, end in spans(db, text)] == [24] * 4 + [4]


def test_training_accepts_the_spans_of_any_text(db):
    pieces = ["Ada", "of", "1", "é", "Ω", "他", "😀", "\u0301", ". ", " ", " ", "-", "\n", "is a "]
    generator, total = random.Random(0), 0
    for _ in range(300):
        text = "".join(generator.choices(pieces, k=generator.randrange(60)))
        found = spans(db, text)
        assert listed_spans(found, len(text)) == found
        total += len(found)
    assert total > 300


def test_the_limit(db):
    query = """SELECT cardinality(curate.find_facts('x;' || string_agg(n::text, ';')))
               FROM generate_series(1, %s) AS n"""
    assert value(db, query, 1_000_000) == 1_000_000
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="more than 1000000 facts"):
        db.execute(query, [1_000_001])


def test_agreement_with_labels_that_did_not_tune_the_rule(db, shared_data):
    both = ours = theirs = 0
    with gzip.open(shared_data / "facts" / "lmlm.jsonl.gz") as lines:
        passages = [json.loads(line) for line in lines]
    for row in passages:
        if row["id"] % 2 == 1:
            marked = row["annotated_text"]
            text, labelled = strip_markup(marked, marked_spans(marked))
            words = {word.start() for word in re.finditer(r"\w+", text)}
            found, wanted = (
                words & {at for span in listed for at in range(*span)}
                for listed in (spans(db, text), labelled)
            )
            both, ours, theirs = both + len(found & wanted), ours + len(found), theirs + len(wanted)
    assert 2 * both / (ours + theirs) >= 0.55
