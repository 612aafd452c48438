"""prune and keep_probability against the rule, on random losses."""

import random
import statistics
from fractions import Fraction

import pytest

from support import reference
from support.sql import create, fill, messages, operate, rows, value


def random_loss(rng):
    return rng.choice(
        [0, rng.randint(1, 8) / 4, rng.expovariate(0.2), 10 ** rng.uniform(-300, 300)]
    )


def random_rule(rng):
    return {
        "quantile": rng.choice([0, 1, *[rng.randint(1, 99) / 100] * 6]),
        "method": rng.choice(["head", "flatten"]),
        "min_probability": rng.choice([0, 0.25, 0.6, 1]),
    }


def probabilities(losses, groups, rule):
    """The keep probability of each loss, by key."""
    result = {}
    for group in set(groups.values()):
        own = {key: loss for key, loss in losses.items() if groups[key] == group}
        for key, loss in own.items():
            tau = reference.threshold(own.values(), Fraction(str(rule["quantile"])))
            result[key] = reference.keep_probability(
                loss, tau, rule["method"], rule["min_probability"]
            )
    return result


def test_keep_probability(db):
    rng = random.Random(5)
    for _ in range(40):
        losses = {key: random_loss(rng) for key in range(rng.choice([1, 2, 11, 101, 300]))}
        groups = {key: rng.randrange(3) for key in losses}
        create(db, "t", "id int, loss float8, g int", [(k, losses[k], groups[k]) for k in losses])
        rule = random_rule(rng)
        query = """SELECT id,
                          curate.keep_probability(loss, {quantile}, '{method}', {min_probability})
                          OVER (PARTITION BY g) FROM t""".format(**rule)
        assert dict(rows(db, query)) == probabilities(losses, groups, rule)


def test_keep_probability_beyond_work_mem(db):
    rng = random.Random(6)
    losses = [random_loss(rng) for _ in range(60000)]
    create(db, "t", "loss float8", [(loss,) for loss in losses])
    db.execute("SET work_mem = '64kB'")
    for quantile in ("0", "0.3", "0.62", "0.999", "1"):
        query = f"""SELECT max(loss * p) FROM (
                        SELECT loss, curate.keep_probability(loss, {quantile}, 'head') OVER () AS p
                        FROM t) ranked"""
        assert value(db, query) == reference.threshold(losses, Fraction(quantile))


def test_rows(db):
    rng = random.Random(7)
    groups = {key: rng.choice(["a", "b", None]) for key in range(80)}
    create(
        db, "docs", "id int, text text, topic text", [(k, f"d{k}", g) for k, g in groups.items()]
    )
    db.execute("SELECT curate.create_loss_table('docs', 'losses')")
    history = {
        key: {step: rng.randint(0, 400) / 8 for step in rng.sample(range(6), rng.randrange(5))}
        for key in groups
    }
    records = [("r", s, k, loss, 2 ** (k % 3)) for k in history for s, loss in history[k].items()]
    records += rng.sample(records, 40) + [("other", 3, key, 99, 1) for key in groups]
    fill(db, "losses (run, step, id, loss, tokens)", rng.sample(records, len(records)))

    for _ in range(30):
        rule, step, last = random_rule(rng), rng.randint(1, 6), rng.randint(1, 4)
        per_token, grouped, drop = (rng.random() < 0.5 for _ in range(3))
        options = rule | {"run": "r", "step": step, "last_steps": last, "seed": rng.randrange(9)}
        options |= {"rank_by": "per_token"} if per_token else {}
        options |= {"group_by": "topic"} if grouped else {}
        options |= {"unscored": "drop"} if drop else {}
        operate(db, "prune", "docs", "losses", "chosen", **options)

        losses = {}
        for key, by_step in history.items():
            if latest := [by_step[s] for s in sorted(by_step) if s <= step][-last:]:
                losses[key] = statistics.fmean(latest) / (2 ** (key % 3) if per_token else 1)
        expected = probabilities(losses, groups if grouped else dict.fromkeys(groups), rule)
        query = "SELECT id, kept, score, reason, keep_probability FROM chosen_decisions"
        for key, kept, score, reason, probability in rows(db, query):
            if key not in losses:
                assert (kept, score, reason) == (not drop, None, "unscored")
                continue
            assert (score, probability) == pytest.approx((losses[key], expected[key]))
            assert kept == (reason == "kept")
            if probability in (0, 1):
                assert kept == probability
            if not kept and score > 0:
                assert reason == ("well_learned" if probability else "over_capacity")


def test_spans(db):
    rng = random.Random(8)
    create(db, "docs", "id int, text text", [(key, "x" * 50) for key in range(40)])
    losses = {(key, at): random_loss(rng) for key in range(40) for at in rng.sample(range(50), 9)}
    content = [(key, f"[{at},{at + 1})", loss) for (key, at), loss in losses.items()]
    create(db, "losses", "id int, span int4range, loss float8", content)
    for _ in range(8):
        rule = random_rule(rng) | {"method": "head"}
        assert operate(db, "prune", "docs", "losses", "chosen", **rule).rows_out == 40
        query = """SELECT id, at FROM chosen_decisions, generate_series(0, 50) at
                   WHERE masked_spans @> at"""
        expected = probabilities(losses, dict.fromkeys(losses), rule)
        assert set(rows(db, query)) == {span for span, p in expected.items() if p == 0}


@pytest.fixture
def equal_losses(db):
    """8,000 rows that flatten keeps with probability 0.5, and the one that sets the threshold."""
    db.execute("""
        CREATE TABLE docs AS SELECT id, 'fact' AS text FROM generate_series(0, 8000) id;
        CREATE TABLE losses AS SELECT id, CASE id WHEN 0 THEN 2 ELSE 1 END AS loss FROM docs""")
    return db


def test_draws_are_fair_and_independent(equal_losses):
    db = equal_losses
    for seed in (0, 1):
        operate(db, "prune", "docs", "losses", f"seed{seed}", quantile=1, seed=seed)
    operate(db, "sample", "docs", "drawn", keep=0.5)
    for relation, share in [
        ("seed0", 0.5),
        ("seed0 JOIN seed1 USING (id)", 0.25),
        ("seed0 JOIN drawn USING (id)", 0.25),
        ("seed0 a JOIN seed0 b ON b.id = a.id + 1", 0.25),
    ]:
        assert value(db, f"SELECT count(*) FROM {relation}") / 8000 == pytest.approx(
            share, abs=0.025
        )


def test_spans_of_one_row_are_drawn_apart(equal_losses):
    db = equal_losses
    db.execute("""CREATE TABLE spans AS SELECT id, loss, int4range(at, at + 1) AS span
                  FROM losses, unnest('{0,2}'::int[]) at""")
    operate(db, "prune", "docs", "spans", "chosen", quantile=1)
    both = value(db, "SELECT count(*) FROM chosen_decisions WHERE masked_spans = '{[0,1),[2,3)}'")
    assert both / 8000 == pytest.approx(0.25, abs=0.025)


@pytest.mark.parametrize(
    ("tokens", "rank_by", "warns"),
    [("id * id", "sum", True), ("id * id", "per_token", False), ("10 + id % 3", "sum", False)],
)
def test_warns_of_sums_over_unequal_lengths(db, tokens, rank_by, warns):
    db.execute(f"""
        CREATE TABLE losses AS
        SELECT id, {tokens} AS tokens, 3.0 * ({tokens}) AS loss FROM generate_series(1, 60) id;
        CREATE TABLE docs AS SELECT id, repeat('w ', tokens) AS text FROM losses""")
    with messages(db) as received:
        operate(db, "prune", "docs", "losses", "chosen", quantile=0.5, rank_by=rank_by)
    assert any(message.startswith("WARNING") for message in received) == warns


@pytest.mark.parametrize(
    ("key", "text", "warns"), [("id", "text", False), ("id + 9", "text", True), ("id", "''", True)]
)
def test_warns_when_no_loss_can_be_used(db, key, text, warns):
    db.execute(f"""
        CREATE TABLE docs AS SELECT id, 'w' AS text FROM generate_series(1, 5) id;
        CREATE TABLE losses AS
        SELECT {key} AS id, 1.0 AS loss, curate.text_hash({text}) FROM docs""")
    with messages(db) as received:
        operate(db, "prune", "docs", "losses", "chosen", quantile=0.5)
    assert any("no row has a loss" in message for message in received) == warns
