"""UCE and its filter against the formulas, on random corpora."""

import math
import random
from fractions import Fraction

import pytest

from support import reference
from support.corpus import TOPICS, document, line
from support.sql import column, create, operate, rows, value

CLOSE = 1e-9


def random_corpus(db, rng):
    """Make docs and target, and return the rows of docs with the imprint of the whole."""
    docs = [(key, document(rng), rng.choice(TOPICS)) for key in rng.sample(range(-99, 999), 60)]
    target = [line(rng) for _ in range(rng.randint(1, 30))]
    create(db, "docs", "id integer, text text, topic text", docs)
    create(db, "target", "text text", [(text,) for text in target])
    return docs, reference.Imprint(reference.count(d[1] for d in docs), reference.count(target))


def uce_of(db, relation):
    texts = column(db, f"SELECT text FROM {relation}")
    target = column(db, "SELECT text FROM target")
    return reference.Imprint(reference.count(texts), reference.count(target)).uce()


def test_values(db):
    rng = random.Random(4)
    for _ in range(20):
        docs, imprint = random_corpus(db, rng)
        db.execute("""CREATE OR REPLACE VIEW whole AS
                      SELECT curate.imprint_agg(text, words) AS i
                      FROM docs, (SELECT curate.unigram_agg(text) FROM target) t (words)""")
        entropy = -sum(share * math.log2(share) for share in imprint.shares.values())
        query = """SELECT s.uce, kl, sum(bits), sum(excess_bits)
                   FROM whole, curate.uce_stats(i) s, curate.uce_terms(i) GROUP BY 1, 2"""
        expected = (imprint.uce(), imprint.uce() - entropy) * 2
        assert rows(db, query)[0] == pytest.approx(expected, abs=CLOSE)
        deltas = dict(
            rows(db, "SELECT id, curate.uce_delta(coalesce(text, ''), i) FROM docs, whole")
        )
        expected = {key: imprint.delta(reference.count([text])) for key, text, _ in docs}
        assert deltas == pytest.approx(expected, abs=CLOSE)


def decided_units(db, docs, unit):
    """Each unit as (group, place, text, kept), once the view is found to hold just those kept."""
    view = dict(rows(db, "SELECT id, text FROM chosen"))
    query = "SELECT id, kept, removed_lines FROM chosen_decisions"
    decisions = {key: (kept, removed or []) for key, kept, removed in rows(db, query)}
    assert len(decisions) == len(docs)
    units = []
    for key, text, topic in docs:
        kept, removed = decisions[key]
        parts = (text or "").split("\n") if unit == "line" else [text]
        stays = {
            number: kept and not any(number in lines for lines in removed)
            for number, part in enumerate(parts, 1)
            if reference.words(part)
        }
        units += [(topic, (key, n), parts[n - 1], stay) for n, stay in stays.items()]
        numbers = [number for number, stay in stays.items() if stay]
        assert kept == bool(numbers) == (key in view)
        if kept and all(stays.values()):
            assert view[key] == text
        elif kept:
            between = range(numbers[0], numbers[-1] + 1)
            ending = "\n" if unit == "line" and text.endswith("\n") else ""
            lines = [parts[n - 1] for n in between if stays.get(n, True)]
            assert view[key] == "\n".join(lines) + ending
    return units


def check_order(units, score):
    """Nothing removed scores higher than something kept."""
    kept = [score(text) for _, _, text, stays in units if stays]
    removed = [score(text) for _, _, text, stays in units if not stays]
    assert max(removed, default=-math.inf) <= min(kept, default=math.inf) + CLOSE


def check_ties(units):
    """Of equal texts, the earliest are kept."""
    gone = set()
    for _, _, text, stays in sorted(units, key=lambda unit: unit[1]):
        assert not (stays and text in gone)
        if not stays:
            gone.add(text)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("unit", ["line", "document"])
@pytest.mark.parametrize("method", ["greedy", "one_shot"])
def test_filter(db, method, unit, grouped):
    rng = random.Random(f"{method} {unit} {grouped}")
    for _ in range(12):
        docs, imprint = random_corpus(db, rng)
        budget = rng.choice(["keep", "keep_words"] + ["keep_units"] * (method == "one_shot"))
        amount = rng.randint(1, 600) if budget == "keep_words" else rng.randint(1, 99) / 100
        options = {budget: amount, "method": method, "unit": unit}
        options |= {"rounds": rng.choice([1, 1, 2, 4, 9])} if method == "greedy" else {}
        options |= {"group_by": "topic"} if grouped else {}
        summary = operate(db, "uce_filter", "docs", "target", "chosen", **options)
        units = decided_units(db, docs, unit)

        def score(text, imprint=imprint):
            counts = reference.count([text])
            return imprint.delta(counts) / (counts.total() if method == "greedy" else 1)

        for topic in TOPICS if grouped else [None]:
            group = [each for each in units if not grouped or each[0] == topic]
            check_budget(group, budget, Fraction(str(amount)))
            check_ties(group)
            if options.get("rounds", 1) == 1:
                check_order(group, score)
        if unit == "line" or options.get("rounds", 1) == 1:
            scores = dict(rows(db, "SELECT id, score FROM chosen_decisions WHERE words_in > 0"))
            expected = {key: score(text) for key, text, _ in docs if reference.words(text)}
            assert scores == pytest.approx(expected, abs=CLOSE)
        assert summary.words_in == imprint.total
        assert summary.words_out == reference.count(column(db, "SELECT text FROM chosen")).total()
        assert summary.words_out == value(db, "SELECT sum(words_out) FROM chosen_decisions")
        assert summary.uce_before == pytest.approx(imprint.uce(), abs=CLOSE)
        if summary.rows_out:
            assert summary.uce_after == pytest.approx(uce_of(db, "chosen"), abs=CLOSE)


def check_budget(units, budget, amount):
    sizes = {True: [], False: []}
    for _, _, text, stays in units:
        sizes[stays].append(len(reference.words(text)))
    kept, removed = sizes[True], sizes[False]
    if budget == "keep_units":
        assert len(removed) == max(1, math.floor(len(units) * (1 - amount)))
        return
    allowed = amount * sum(kept + removed) if budget == "keep" else amount
    assert sum(kept) <= allowed
    assert not removed or allowed - sum(kept) < max(removed)


@pytest.mark.parametrize("method", ["greedy", "one_shot"])
def test_the_last_cut_is_exact_in_a_huge_tie(db, method):
    db.execute("""
        CREATE TABLE docs AS
        SELECT id, repeat(E'a x\\n', 10) || 'a b' AS text FROM generate_series(20000, 1, -1) id;
        CREATE TABLE target (text) AS VALUES ('a b')""")
    summary = operate(
        db, "uce_filter", "docs", "target", "chosen", keep_words=60007, unit="line", method=method
    )
    assert summary.words_out == 60006
    sizes = dict(rows(db, "SELECT id, words_out FROM chosen_decisions"))
    assert sizes == {key: 22 if key <= 1000 else 8 if key == 1001 else 2 for key in range(1, 20001)}


def test_the_digest_follows_keys_texts_and_edits(db):
    create(db, "target", "text text", [("a b",)])

    def digest(docs, words):
        create(db, "docs", "id integer, text text", docs)
        return operate(
            db, "uce_filter", "docs", "target", "chosen", keep_words=words, unit="line"
        ).digest

    base = [(1, "a b\na x"), (2, "b a")]
    assert digest(base, 6) == digest([*base, (3, "x y z")], 6)
    variants = [
        digest(base, 6),
        digest(base, 4),
        digest([(1, "a b\na x"), (3, "b a")], 6),
        digest([(1, "a b\na x"), (2, "b a.")], 6),
        digest([(2, "a b\na x"), (1, "b a")], 6),
    ]
    assert len(set(variants)) == len(variants)
