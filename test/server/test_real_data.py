"""Known answers and trials on real corpora and benchmarks."""

import math
import random
from collections import Counter
from fractions import Fraction

import pytest

from support import reference
from support.data import records
from support.sql import column, create, fill, operate, rows, value

# Words, distinct words, and UCE on ARC Easy, PIQA and HellaSwag, with the simple tokenizer.
KNOWN = {
    "dclm": (7667070, 209537, 11.730899, 11.573756, 10.977664),
    "c4": (1101886, 61541, 11.632169, 11.394552, 10.877429),
    "fineweb_edu": (166027, 20116, 11.204656, 11.558581, 11.070809),
    "wikipedia": (302750, 32012, 11.941405, 12.301427, 11.958942),
}


def counted(table):
    return f"(SELECT curate.unigram_agg(text, 'simple') FROM {table})"


def uce(db, corpus, target):
    return value(db, f"SELECT curate.uce_agg(text, {counted(target)}) FROM {corpus}")


@pytest.mark.parametrize("name", KNOWN)
def test_known_uce(real, name):
    query = f"SELECT curate.total_words(u), curate.distinct_words(u) FROM {counted(name)} t (u)"
    assert rows(real, query) == [KNOWN[name][:2]]
    for target, expected in zip(("arc_easy", "piqa", "hellaswag"), KNOWN[name][2:], strict=True):
        assert round(uce(real, name, target), 6) == expected
    assert (
        round(value(real, f"SELECT curate.uce({counted(name)}, {counted(target)})"), 6) == expected
    )


@pytest.mark.parametrize(("name", "unit"), [("dclm", "document"), ("c4", "line")])
def test_one_shot_keeps_what_the_formula_keeps(real, shared_data, name, unit):
    parts = {
        (row["id"], number): part
        for row in records(shared_data, name)
        for number, part in enumerate(row["text"].split("\n") if unit == "line" else [row["text"]])
    }
    units = {key: counts for key, part in parts.items() if (counts := reference.count([part]))}
    target = reference.count(row["text"] for row in records(shared_data, "arc_easy"))
    expected = Counter()
    for key in reference.one_shot(units, target, Fraction("0.2")):
        expected[key[0]] += units[key].total()

    options = {"keep_units": 0.2, "unit": unit, "method": "one_shot", "tokenizer": "simple"}
    operate(real, "uce_filter", name, "arc_easy", "chosen", **options)
    assert dict(rows(real, "SELECT id, words_out FROM chosen_decisions WHERE kept")) == expected


@pytest.mark.parametrize(("unit", "bar"), [("line", 10.87), ("document", 11.02)])
def test_greedy_lowers_uce_on_held_out_rows(real, unit, bar):
    options = {"keep": 0.2, "unit": unit, "method": "greedy", "tokenizer": "simple"}
    summary = operate(real, "uce_filter", "dclm", "fitted", "chosen", **options)
    assert 0.199 < summary.words_out / summary.words_in <= 0.2
    assert summary.uce_after == uce(real, "chosen", "fitted")
    assert uce(real, "chosen", "held_out") <= bar


def disguise(text, rng):
    """The same words in another case, with other spacing and punctuation."""
    words = [rng.choice([str.upper, str.lower, str.title])(word) for word in reference.words(text)]
    return "".join(word + rng.choice([" ", "  ", "\n", ", ", " -- ", "\u00a0"]) for word in words)


def test_planted_benchmark_rows_are_caught(real, shared_data):
    rng = random.Random(3)
    benchmark = [row["text"] for row in records(shared_data, "arc_easy")]
    questions = [text.partition("?")[0] if "?" in text else None for text in benchmark]
    create(real, "bench", "text text, question text", zip(benchmark, questions, strict=True))
    whole = [text for text in benchmark if len(reference.words(text)) >= 8]
    short = [text for text in questions if 8 <= len(reference.words(text)) < 13]
    quotes = rng.sample(whole, 300) + rng.sample(short, 100)
    hosts = rng.sample(records(shared_data, "dclm"), len(quotes))
    planted = [
        (-number, f"{host['text'][:500]} {disguise(quote, rng)} {host['text'][500:]}")
        for number, (host, quote) in enumerate(zip(hosts, quotes, strict=True), 1)
    ]
    fill(real, "dclm (id, text)", planted)

    operate(real, "decontaminate", "dclm", "bench", "clean", target_columns="{text,question}")
    dropped = set(column(real, "SELECT id FROM clean_decisions WHERE NOT kept"))
    assert dropped >= {key for key, _ in planted}
    for row in records(shared_data, "dclm"):
        if row["id"] in dropped:
            assert reference.shared_runs(row["text"], benchmark + questions, 13, 8)


def test_mixture_beats_the_obvious_weights(real):
    real.execute("""CREATE TABLE domains AS
                    SELECT topic AS name, curate.unigram_agg(text) AS words FROM dclm GROUP BY 1""")
    best = dict(rows(real, "SELECT name, weight FROM curate.mixture('domains', 'fitted')"))
    sizes = dict(rows(real, "SELECT name, curate.total_words(words) FROM domains"))
    target = dict(
        rows(
            real,
            """SELECT (curate.entries(curate.unigram_agg(text))).*
                                FROM held_out""",
        )
    )
    shares = {}
    query = "SELECT name, word, count FROM domains, curate.entries(words) WHERE word = ANY (%s)"
    for name, word, count in rows(real, query, list(target)):
        shares.setdefault(word, {})[name] = count / sizes[name]

    def held_out_bits(weights):
        """Cross-entropy of the blend, in which no word is rarer than once in the whole corpus."""
        total, floor = sum(weights.values()), 1 / sum(sizes.values())
        blend = {
            word: sum(weights.get(name, 0) * share for name, share in by_name.items()) / total
            for word, by_name in shares.items()
        }
        return -sum(target[word] * math.log2(max(share, floor)) for word, share in blend.items())

    assert sum(best.values()) == pytest.approx(1)
    rivals = [dict.fromkeys(sizes, 1), sizes, *({name: 1} for name in sizes)]
    assert held_out_bits(best) < min(map(held_out_bits, rivals))


@pytest.mark.parametrize(("shares", "bar"), [((1, 1, 1), 0.57), ((1, 0.1, 0.02), 0.36)])
def test_routing_finds_the_topic_of_a_prompt(real, shared_data, shares, bar):
    documents = records(shared_data, "dclm")
    held_out, rest = documents[:1500], documents[1500:]
    prompts = [(" ".join(reference.words(row["text"])[:50]), row["topic"]) for row in held_out]
    create(real, "prompts", "prompt text, topic text", prompts)
    known = []
    for number, topic in enumerate(sorted({row["topic"] for row in rest})):
        keys = [row["id"] for row in rest if row["topic"] == topic]
        known += keys[: round(len(keys) * shares[number % 3])]
    create(real, "known", "id bigint", [(key,) for key in known])
    real.execute("""CREATE TABLE domains AS SELECT topic AS name, curate.unigram_agg(text) AS words
                    FROM dclm JOIN known USING (id) GROUP BY 1""")

    query = """SELECT avg((topic = (SELECT name FROM curate.route(prompt, 'domains') LIMIT 1))::int)
               FROM prompts"""
    assert value(real, query) >= bar
