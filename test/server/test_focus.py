"""focus against its rule, on random losses, and what it makes of losses that do not suit it."""

import math
import random
from collections import Counter, defaultdict
from fractions import Fraction

import psycopg
import pytest

from support.sql import column, create, fill, messages, operate, rows, value

LOSS_COLUMNS = "losses (run, step, id, span, loss, tokens, correct)"


@pytest.fixture
def docs(db):
    """A hundred distinct texts, and a loss table."""
    create(db, "docs", "id int, text text, topic int", [(n, f"text {n}", 0) for n in range(100)])
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    return db


def score(db, right, step=1, tokens="3", span="NULL"):
    """Give each row its id as its loss. The lowest so many are right."""
    db.execute(f"""INSERT INTO {LOSS_COLUMNS}
                   SELECT 'r', {step}, id, {span}, id, {tokens}, id < {right} FROM docs""")


def focus(db, **options):
    return operate(db, "focus", "docs", "losses", "cut", **options)


def reasons(db):
    return Counter(column(db, "SELECT reason FROM cut_decisions"))


def summary(db):
    return value(db, "SELECT summary FROM curate.selections WHERE output = 'cut'::regclass")


def expected_weight(loss, threshold):
    ratio = Fraction(loss) / Fraction(threshold or 1e-9) if loss != threshold else 1
    return max(4, round(16 * ratio)) if ratio <= 1 else max(1, round(16 / ratio**3))


def expected_choice(texts, losses, progress):
    """Give each (group, text, span) its loss and its threshold. `texts` maps ids to the two."""
    history = defaultdict(dict)
    for step, key, span, loss, correct in sorted(losses, key=lambda each: (-each[3], each[4])):
        history[(*texts[key], span)][step] = loss, correct
    ranked = {}
    for group in {fact[0] for fact in history}:
        facts = {fact: steps for fact, steps in history.items() if fact[0] == group}
        latest = {fact: steps[max(steps)] for fact, steps in facts.items()}
        by_step = Counter(s for steps in facts.values() for s, (_, ok) in steps.items() if ok)
        right = max([sum(ok for _, ok in latest.values()), *by_step.values()])
        elapsed = progress if next(iter(facts))[2] is None else 1
        share = Fraction(11, 10) * max(right, 1) / len(facts)
        share = 1 if share >= elapsed**2 else share / elapsed
        count = math.ceil(len(facts) * share**progress) if right or progress < 1 else len(facts)
        threshold = sorted(loss for loss, _ in latest.values())[count - 1]
        ranked |= {fact: (loss, threshold) for fact, (loss, _) in latest.items()}
    return ranked


@pytest.mark.parametrize("spans", [[None], ["[0,2)", "[2,3)", "[5,7)"]], ids=["answers", "spans"])
def test_the_rule_on_random_losses(docs, spans):
    rng, seen = random.Random(len(spans)), Counter()
    for _ in range(12):
        size, skill = rng.choice([1, 10, 150]), rng.choice([0, 0.1, 0.4, 1])
        texts = {n: (rng.randrange(2), f"text {rng.randrange(size):3}") for n in range(size)}
        losses = [
            (step, key, span, rng.randrange(200) / 8, rng.random() < skill)
            for step in (1, 2, 2, 5)
            for key in texts
            for span in spans
            if (key == 0 and step == 1) or rng.random() < 0.4
        ]
        create(docs, "docs", "", [(key, text, group) for key, (group, text) in texts.items()])
        docs.execute("TRUNCATE losses")
        fill(docs, LOSS_COLUMNS, [("r", *loss[:4], 3, loss[4]) for loss in losses])
        progress = rng.choice([0, Fraction(1, 4), Fraction(7, 10), 1, 1])
        focus(docs, progress=float(progress), group_by="topic")

        ranked = expected_choice(texts, losses, progress)
        chosen = {fact: loss <= threshold for fact, (loss, threshold) in ranked.items()}
        seen.update(chosen.values())
        assert summary(docs)["facts"] == len(chosen)
        assert summary(docs)["facts_chosen"] == sum(chosen.values())
        kept = column(docs, "SELECT id FROM cut ORDER BY id")
        if spans == [None]:
            first = {text: key for key, text in reversed(texts.items())}
            assert kept == [
                key
                for key, text in texts.items()
                if (*text, None) not in chosen or (chosen[(*text, None)] and first[text] == key)
            ]
        else:
            assert kept == list(texts)
            weights = rows(
                docs, "SELECT id::int, span::text, weight FROM curate.loss_weights('cut')"
            )
            assert sorted(weights) == [
                (key, span, weight)
                for key, text in texts.items()
                for span in spans
                if (*text, span) in chosen
                and (weight := expected_weight(*ranked[(*text, span)])) != 1
            ]
    assert min(seen[True], seen[False]) > 20


def test_a_model_that_forgets_keeps_its_highest_share(docs):
    score(docs, right=50, step=1)
    score(docs, right=10, step=2)
    assert focus(docs).rows_out == 55
    assert summary(docs).items() >= {"facts_correct": 50, "threshold": 54}.items()
    assert focus(docs, first_step=2).rows_out == 11
    score(docs, right=95, step=3)
    assert focus(docs).rows_out == 100
    assert focus(docs, step=2).rows_out == 55


def test_a_run_that_has_learned_nothing(docs):
    score(docs, right=0)
    with messages(docs) as said:
        assert focus(docs, progress=0.5).rows_out == 15
        assert not said
        assert focus(docs).rows_out == 100
    assert said == ["WARNING: the run has got no fact right yet, so all are chosen"]


def test_every_reason(docs):
    score(docs, right=10, tokens="CASE WHEN id < 80 THEN 32 ELSE 33 END")
    docs.execute("""
        INSERT INTO docs VALUES (100, 'text 0'), (101, 'text 50'), (102, 'text 90'), (103, 'new'),
                                (104, NULL);
        UPDATE losses SET text_hash = curate.text_hash('older') WHERE id = 60""")
    focus(docs)
    counts = {"kept": 11, "duplicate": 1, "over_capacity": 69, "too_long": 21}
    assert reasons(docs) == counts | {"unscored": 2, "stale": 1}
    assert value(docs, "SELECT count(*) FROM cut") == 11 + 21 + 2 + 1
    query = "SELECT fact, loss, kept, reason FROM curate.fact_decisions('cut') WHERE id = '100'"
    assert rows(docs, query) == [("text 0", 0, False, "duplicate")]


def test_spans_are_weighed_and_never_masked(docs):
    score(docs, right=10, span="'[0,4)'")
    docs.execute(f"""INSERT INTO {LOSS_COLUMNS} VALUES ('r', 1, 0, '[2,6)', 15, 1, false),
                     ('r', 1, 0, '[3,4)', 99, 1, false), ('r', 1, 0, NULL, 0, 1, true)""")
    assert focus(docs).rows_out == 100
    assert not rows(docs, "SELECT FROM curate.masks('cut')")
    query = "SELECT span::text, weight FROM curate.loss_weights('cut') WHERE id = '0' ORDER BY 1"
    assert rows(docs, query) == [("[0,4)", 4), ("[4,6)", 5)]
    query = "SELECT fact, kept, reason FROM curate.fact_decisions('cut') WHERE id = '0'"
    assert rows(docs, query) == [
        ("text", True, "chosen"),
        ("xt 0", True, "not_chosen"),
        ("t", True, "not_chosen"),
    ]


def test_weights_peak_at_the_threshold(docs):
    score(docs, right=19, span="'[0,4)'")
    focus(docs)
    assert summary(docs)["threshold"] == 20
    weights = dict(rows(docs, "SELECT id::int, weight FROM curate.loss_weights('cut')"))
    assert [weights.get(n, 1) for n in (0, 5, 10, 20, 21, 40, 99)] == [4, 4, 8, 16, 14, 2, 1]


def test_a_threshold_of_zero(docs):
    score(docs, right=10, span="'[0,4)'")
    docs.execute("UPDATE losses SET loss = 0 WHERE id < 50")
    focus(docs)
    assert column(docs, "SELECT weight FROM curate.loss_weights('cut')") == [16] * 50


def test_rows_stay_while_the_model_may_yet_learn_them(docs):
    score(docs, right=25)
    assert focus(docs, progress=0.5).rows_out == 100
    assert focus(docs, progress=0.8).rows_out == 43
    assert focus(docs).rows_out == 28


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ("UPDATE losses SET correct = NULL", {}, "which facts were right"),
        ("ALTER TABLE losses DROP COLUMN correct", {}, "which facts were right"),
        ("UPDATE losses SET tokens = 200 WHERE id > 48", {}, "too long"),
        ("TRUNCATE losses", {}, "has no losses"),
        ("UPDATE losses SET run = 'other' WHERE id = 1", {}, "several runs"),
        ("", {"run": "other"}, 'no losses of run "other"'),
        ("", {"progress": 1.5}, "between 0 and 1"),
        ("", {"progress": "NaN"}, "between 0 and 1"),
    ],
)
def test_refusals(docs, change, options, cause):
    score(docs, right=10)
    docs.execute(change)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=cause):
        focus(docs, **options)


def test_losses_that_are_passed_over_are_counted(docs):
    score(docs, right=10)
    docs.execute(f"INSERT INTO {LOSS_COLUMNS} SELECT 'r', 2, id, NULL, 0, 9, NULL FROM docs")
    with messages(docs) as said:
        assert focus(docs).rows_out == 11
    assert said == ["NOTICE: ranking only the losses of answers, which are 100 of 200"]


def test_beyond_work_mem(docs):
    """Half of the rows are copies of one text."""
    docs.execute("INSERT INTO docs SELECT n, least(n, 10000) FROM generate_series(100, 19999) n")
    score(docs, right=1000)
    roomy = focus(docs)
    docs.execute("SET work_mem = '64kB'")
    assert focus(docs).digest == roomy.digest
    assert reasons(docs) == {"kept": 1100, "over_capacity": 18900}


def test_new_rows_are_judged_with_the_old(docs):
    score(docs, right=10)
    focus(docs)
    docs.execute("INSERT INTO docs VALUES (100, 'text 0')")
    docs.execute("SELECT curate.refresh('cut', only_new => true)")
    assert value(docs, "SELECT reason FROM cut_decisions WHERE id = 100") == "duplicate"
