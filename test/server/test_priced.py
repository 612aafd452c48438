"""The priced method of uce_filter, against plain restatements of what it promises."""

import itertools
import math
import random
from collections import defaultdict

import psycopg
import pytest

from support import reference
from support.corpus import TOPICS, VOCABULARY, line
from support.sql import column, create, fill, messages, operate, rows, use_workers, value

COLUMNS = "id bigint, text text, topic text, tokens integer, whole boolean"
UNITS = ["line", "passage", "document"]
# Levels are kept to the precision of a float4.
CLOSE = 1e-5


def paragraph(rng):
    return f"The {line(rng, 25)} end."


def prose(rng, keys):
    """Rows whose texts have one sentence to a paragraph, so that each paragraph is a block."""
    for key in keys:
        text = "\n\n".join(paragraph(rng) for _ in range(rng.randint(1, 7)))
        yield key, text, rng.choice(TOPICS), len(text) // 3 + rng.randint(1, 9), key % 7 == 0


@pytest.fixture
def docs(db):
    rng = random.Random(1)
    content = list(prose(rng, range(1, 301)))
    create(db, "docs", COLUMNS, content)
    # A target whose frequent words are not the corpus's.
    words = [f"w{n * 7 % 400}" for n in range(300)]
    create(db, "target", "text text", [(" ".join(rng.choices(words, k=2000)) + " The end",)])
    return content


def select(db, corpus="docs", **options):
    return operate(db, "uce_filter", corpus, "target", "chosen", **{"method": "priced"} | options)


def beside_language(received):
    """The target is made unlike the corpus, so a warning rightly takes it for another language."""
    return [message for message in received if "target's language" not in message]


def size(text):
    return len(reference.words(text))


def paragraphs(db, docs):
    """For each document, its paragraphs and whether each is kept."""
    removed = dict(rows(db, "SELECT id, removed_lines FROM chosen_decisions"))
    kept = set(column(db, "SELECT id FROM chosen"))
    return {
        key: [
            (part, key in kept and not any(2 * n + 1 in lines for lines in removed[key]))
            for n, part in enumerate(text.split("\n\n"))
        ]
        for key, text, *_ in docs
    }


def gains(db):
    """A function for what a text is worth above the threshold."""
    prices = defaultdict(float, rows(db, "SELECT word, price FROM curate.prices('chosen')"))
    return lambda text: math.fsum(prices[word] - 1 for word in reference.words(text))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("budget", [{"keep": 0.25}, {"keep": 0.75}, {"keep_words": 700}])
def test_budget_is_missed_by_less_than_a_unit(db, docs, unit, grouped, budget):
    summary = select(db, unit=unit, **budget, **({"group_by": "topic"} if grouped else {}))
    fates = paragraphs(db, docs)
    for topic in TOPICS if grouped else [None]:
        group = [fates[key] for key, _, own, *_ in docs if not grouped or own == topic]
        kept = sum(size(part) for parts in group for part, stays in parts if stays)
        lost = [[size(part) for part, stays in parts if not stays] for parts in group]
        allowed = budget.get("keep_words") or budget["keep"] * (kept + sum(map(sum, lost)))
        largest = max(itertools.chain(*lost) if unit == "line" else map(sum, lost))
        assert allowed - largest < kept <= allowed

    target = reference.count(column(db, "SELECT text FROM target"))
    before, after = (
        reference.count(column(db, f"SELECT text FROM {t}")) for t in ("docs", "chosen")
    )
    assert (summary.words_in, summary.words_out) == (before.total(), after.total())
    assert summary.uce_before == pytest.approx(reference.Imprint(before, target).uce())
    assert summary.uce_after == pytest.approx(reference.Imprint(after, target).uce())
    assert summary.threshold == (None if grouped else 1)


def test_a_line_stays_if_its_mean_price_is_above_one(db, docs):
    select(db, keep=0.3, unit="line")
    gain = gains(db)
    for parts in paragraphs(db, docs).values():
        for part, stays in parts:
            assert (gain(part) if stays else -gain(part)) / size(part) > -CLOSE


@pytest.mark.parametrize("unit", UNITS)
def test_score_is_the_mean_price(db, docs, unit):
    select(db, keep=0.3, unit=unit)
    gain = gains(db)
    expected = {key: 1 + gain(text) / size(text) for key, text, *_ in docs}
    scores = dict(rows(db, "SELECT id, score FROM chosen_decisions"))
    assert scores == pytest.approx(expected, rel=CLOSE)


def allowed_choices(parts):
    """Nothing, or the opening with any others, if none after the heading stays without it."""
    yield [False] * len(parts)
    heading = next((n for n, part in enumerate(parts) if part.startswith("Notes")), len(parts))
    for rest in itertools.product([False, True], repeat=len(parts) - 1):
        choice = [True, *rest]
        if all(a >= b for a, b in itertools.pairwise(choice[heading:])):
            yield choice


@pytest.mark.parametrize("cut_cost", [0.5, 2, 5])
def test_passages_are_the_best_choice_of_blocks(db, docs, cut_cost):
    """One price of a cut, near cut_cost, makes every document's choice the best that is allowed."""
    rng = random.Random(3)
    docs = []
    for key in range(300):
        parts = [f"The {' '.join(rng.choices(VOCABULARY, k=20))} end." for _ in range(7)]
        if key % 2:
            parts[3] = f"Notes: {parts[3]}"
        docs.append((key, "\n\n".join(parts), None, None, None))
    create(db, "docs", COLUMNS, docs)
    select(db, keep=0.4, unit="passage", cut_cost=cut_cost)
    gain = gains(db)
    low, high = 0, math.inf
    for parts in paragraphs(db, docs).values():
        worth = [gain(part) for part, _ in parts]

        def outcome(choice, worth=worth):
            cuts = sum(a != b for a, b in itertools.pairwise(choice))
            return math.fsum(itertools.compress(worth, choice)), cuts

        choices = list(allowed_choices([part for part, _ in parts]))
        assert [stays for _, stays in parts] in choices
        best, best_cuts = outcome([stays for _, stays in parts])
        for other, cuts in map(outcome, choices):
            lead = best - other + 100 * CLOSE
            if cuts == best_cuts:
                assert lead > 0
            elif cuts > best_cuts:
                low = max(low, -lead / (cuts - best_cuts))
            else:
                high = min(high, lead / (best_cuts - cuts))
    assert 0.8 * cut_cost < low <= high < 1.25 * cut_cost


@pytest.mark.parametrize("cut_cost", [0, 2])
def test_a_document_that_stays_keeps_its_opening(db, docs, cut_cost):
    select(db, keep=0.3, unit="passage", cut_cost=cut_cost)
    starts = "SELECT lower(removed_lines) FROM chosen_decisions WHERE reason = 'trimmed'"
    assert min(column(db, starts)) == 3


def test_no_scrap_is_kept_by_itself(db, docs):
    scraps = """SELECT count(*) FROM chosen_decisions
                WHERE kept AND words_out < least(20, words_in / 10.0)"""
    select(db, keep=0.1, unit="passage", cut_cost=0)
    assert value(db, scraps) > 0
    select(db, keep=0.1, unit="passage", cut_cost=0.01)
    assert value(db, scraps) == 0


def test_prices_do_better_than_chance_and_as_well_as_greedy(db, docs):
    priced = select(db, keep=0.3, unit="line").uce_after
    greedy = select(db, keep=0.3, unit="line", method="greedy", rounds=16)
    assert priced < greedy.uce_after + 0.05 < greedy.uce_before - 0.2


def test_whole_documents_are_not_cut(db, docs):
    trimmed = """SELECT array_agg(DISTINCT whole ORDER BY whole)
                 FROM chosen_decisions JOIN docs USING (id) WHERE reason = 'trimmed'"""
    select(db, keep=0.5, unit="passage")
    assert value(db, trimmed) == [False, True]
    select(db, keep=0.5, unit="passage", whole_column="whole")
    assert value(db, trimmed) == [False]
    assert value(db, "SELECT count(*) FROM chosen WHERE whole") > 0


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("budget", [{"keep": 0.3}, {"keep_cost": 5000}])
def test_a_budget_in_cost(db, docs, unit, budget):
    select(db, unit=unit, cost_column="tokens", **budget)
    costs = {key: cost for key, _, _, cost, _ in docs}
    assert dict(rows(db, "SELECT id, cost_in FROM chosen_decisions")) == costs
    spent = dict(rows(db, "SELECT id, cost_out FROM chosen_decisions"))
    allowed = budget.get("keep_cost") or budget["keep"] * sum(costs.values())
    assert allowed - max(costs.values()) < sum(spent.values()) <= allowed
    for key, parts in paragraphs(db, docs).items():
        sizes = [len(part) + 2 for part, _ in parts]
        sizes[-1] -= 2
        share = sum(n for n, (_, stays) in zip(sizes, parts, strict=True) if stays) / sum(sizes)
        if share in (0, 1):
            assert spent[key] == share * costs[key]
        # Each end of a kept run is rounded down.
        assert abs(spent[key] - share * costs[key]) < len(parts) / 2 + 0.5


@pytest.mark.parametrize("cost", [None, 0, -1])
def test_a_bad_cost_names_its_row(db, docs, cost):
    fill(db, "docs", [(998, None, None, cost, None), (999, "?", None, cost, None)])
    assert select(db, keep=0.5, cost_column="tokens").rows_in == len(docs) + 2
    db.execute("SELECT curate.drop_selection('chosen')")
    db.execute("UPDATE docs SET tokens = %s WHERE id = 77", [cost])
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=r"key 77 .* \"tokens\""):
        select(db, keep=0.5, cost_column="tokens")
    assert value(db, "SELECT to_regclass('chosen_decisions')") is None


@pytest.mark.parametrize("unit", UNITS)
def test_new_rows_meet_the_stored_cut_and_a_new_group_its_budget(db, docs, unit):
    select(db, keep=0.4, unit=unit, group_by="topic")
    decided = "SELECT id, kept, score, words_out, removed_lines FROM chosen_decisions ORDER BY id"
    before = rows(db, decided)
    prices = rows(db, "SELECT * FROM curate.prices('chosen')")

    db.execute("DELETE FROM docs WHERE id % 2 = 0")
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    fill(db, "docs", docs[1::2])
    newcomers = [(*row[:2], "new", *row[3:]) for row in prose(random.Random(2), range(500, 560))]
    fill(db, "docs", newcomers)
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    after = rows(db, decided)
    assert after[: len(docs)] == before
    assert rows(db, "SELECT * FROM curate.prices('chosen')") == prices
    sizes = [size(text) for _, text, *_ in newcomers]
    assert (
        0.4 * sum(sizes) - max(sizes)
        < sum(row[3] for row in after[len(docs) :])
        <= 0.4 * sum(sizes)
    )

    # The new group's cut is stored too.
    db.execute("DELETE FROM docs WHERE id > 505")
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    fill(db, "docs", newcomers[6:])
    db.execute("SELECT curate.refresh('chosen', only_new => true)")
    assert rows(db, decided) == after


def test_the_first_rows_of_an_empty_corpus_get_a_fit(db, docs):
    expected = select(db, keep=0.4, unit="passage").digest
    db.execute("TRUNCATE docs")
    assert select(db, keep=0.4, unit="passage").rows_in == 0
    assert rows(db, "SELECT * FROM curate.prices('chosen')") == []
    fill(db, "docs", docs)
    assert value(db, "SELECT digest FROM curate.refresh('chosen', only_new => true)") == expected


def test_a_corpus_larger_than_the_sample(db, docs):
    """Groups too small to be sampled get their budget, and order and workers change nothing."""
    db.execute("""
        CREATE TABLE large AS
        SELECT copy * 1000 + id AS id, CASE WHEN copy = 0 THEN id END AS topic,
               text || repeat(' ', 4000) || E'\n\nThe w' || copy || ' end.' AS text
        FROM docs, generate_series(0, 19) copy;
        CREATE TABLE shuffled AS SELECT * FROM large ORDER BY md5(id::text)""")
    options = {"unit": "line", "keep": 0.5, "group_by": "topic"}
    summary = select(db, "large", **options)
    assert value(db, "SELECT (summary->>'fitted_share')::float8 FROM curate.chain('chosen')") < 0.7
    for before, after in rows(
        db, "SELECT words_in, words_out FROM chosen_decisions WHERE id < 999"
    ):
        assert before / 2 - 27 < after <= before / 2
    use_workers(db, 2)
    assert select(db, "shuffled", **options) == summary


STRUCTURES = {
    "code": "def w1(w2):\n    w3 = w2 + 1\n    for w7 in w3:\n"
    "        print(w343, w350)\n    return w3",
    "table": "| w1 | w2 |\n|---|---|\n| w343 | w350 |\n| w3 | w4 |\n| w21 | w28 |",
    "exercise": "What is w343 w350 w357 w364 w371 w378 w385?\n42",
}


@pytest.mark.parametrize("kind", STRUCTURES)
def test_lines_warn_of_what_passages_leave_whole(db, docs, kind):
    structure = STRUCTURES[kind]
    db.execute(
        "UPDATE docs SET text = text || %s || text WHERE id %% 50 = 0", [f"\n\n{structure}\n\n"]
    )
    for method in "greedy", "priced":
        with messages(db) as received:
            select(db, keep=0.5, unit="line", method=method)
        assert [m for m in received if m.startswith("WARNING: removing lines cut code")]

    with messages(db) as received:
        select(db, keep=0.5, unit="passage", cut_cost=0)
    assert not beside_language(received)
    texts = column(db, "SELECT text FROM chosen")
    touched = [text for text in texts if set(text.split("\n")) & set(structure.split("\n"))]
    assert touched
    assert all(structure in text for text in touched)


def test_lines_of_prose_get_no_warning(db, docs):
    with messages(db) as received:
        select(db, keep=0.5, unit="line")
        select(db, keep=0.5, unit="line", method="greedy")
    assert not beside_language(received)


@pytest.mark.parametrize(
    ("unit", "bar"), [("line", 10.87), ("passage", 10.98), ("document", 11.02)]
)
def test_prices_lower_uce_on_held_out_rows(real, unit, bar):
    options = {"keep": 0.2, "unit": unit, "method": "priced", "tokenizer": "simple"}
    summary = operate(real, "uce_filter", "dclm", "fitted", "chosen", **options)
    assert 0.199 < summary.words_out / summary.words_in <= 0.2
    uce = """SELECT curate.uce_agg(text, (SELECT curate.unigram_agg(text, 'simple') FROM {}))
             FROM chosen"""
    assert value(real, uce.format("held_out")) <= bar
    assert summary.uce_after == pytest.approx(value(real, uce.format("fitted")), abs=0.05)


@pytest.mark.parametrize("options", [{}, {"method": "one_shot"}, {"group_by": "topic"}])
def test_other_languages_get_a_warning(real, options):
    def warnings(corpus, **more):
        with messages(real) as received:
            operate(real, "uce_filter", corpus, "fitted", "chosen", keep=0.5, **options, **more)
        return [message for message in received if "the target's language" in message]

    assert len(warnings("ntrex")) == 1
    assert warnings("ntrex", only_where="topic = 'eng'") == []
    assert warnings("c4") == []


def test_passages_are_cut_in_every_script(real):
    real.execute("""CREATE TABLE news AS SELECT * FROM ntrex WHERE id % 2 = 1;
                    CREATE TABLE wanted AS SELECT * FROM ntrex WHERE id % 2 = 0""")
    operate(
        real, "uce_filter", "news", "wanted", "chosen", keep=0.4, unit="passage", group_by="topic"
    )
    query = """SELECT avg((reason = 'trimmed')::integer), sum(words_out) / sum(words_in)
               FROM chosen_decisions JOIN news USING (id) GROUP BY topic"""
    languages = rows(real, query)
    assert len(languages) == 11
    assert all(trimmed > 0.2 and 0.38 < share <= 0.4 for trimmed, share in languages)
