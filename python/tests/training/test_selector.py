"""The online prune rule."""

import math
import random

import pytest
import torch

from pg_curate import CurateError, OnlineSelector


@pytest.mark.parametrize(
    ("losses", "method", "expected"),
    [
        ([1, 2, 4, 8, 16], "head", [1, 1, 1, 0, 0]),
        ([1, 2, 4, 8, 16], "flatten", [0.25, 0.5, 1, 0, 0]),
        ([0, 4, 8], "flatten", [0.1, 1, 0]),
        ([3, 3, 3], "flatten", [1, 1, 1]),
        ([0, 0, 0], "flatten", [1, 1, 1]),
        ([0, 0, 5], "flatten", [1, 1, 0]),
        ([7], "flatten", [1]),
        ([], "flatten", []),
    ],
)
def test_the_rule(losses, method, expected):
    assert OnlineSelector(0.5, method, 0.1).probabilities(losses).tolist() == expected


def test_same_probabilities_as_the_sql_function(db):
    rng = random.Random(0)
    query = """
        SELECT curate.keep_probability(loss, %s::numeric, %s, %s::numeric) OVER ()
        FROM unnest(%s::float8[]) WITH ORDINALITY t(loss, place) ORDER BY place"""
    for _ in range(300):
        draw = rng.choice([lambda: rng.expovariate(0.2), lambda: float(rng.randrange(3))])
        losses = [draw() for _ in range(rng.choice([1, 2, 5, 64, 101]))]
        # With 101 losses, 0.29, 0.57 and 0.58 fall on another position in floating point.
        quantile = rng.choice([0, 0.29, 0.57, 0.58, 1, round(rng.random(), 3)])
        rule = quantile, rng.choice(["head", "flatten"]), rng.choice([0, 0.25, 0.7, 1])
        in_sql = [p for (p,) in db.execute(query, [*rule, losses])]
        assert OnlineSelector(*rule).probabilities(losses).tolist() == in_sql, rule


def test_same_defaults_as_the_sql_function(db):
    query = """
        SELECT curate.keep_probability(loss, 0.99) OVER (ORDER BY loss)
        FROM generate_series(0, 100) loss ORDER BY loss"""
    in_sql = [p for (p,) in db.execute(query)]
    assert OnlineSelector(0.99).probabilities(range(101)).tolist() == in_sql


@pytest.mark.parametrize("bad", [math.nan, math.inf, -0.5])
def test_a_bad_loss_is_refused_with_its_id(bad):
    with pytest.raises(CurateError, match="of id b is"):
        OnlineSelector(0.5).keep([1, bad, 2], ids=["a", "b", "c"])


def test_ranking_per_token():
    selector = OnlineSelector(0.5, "head", rank_by="per_token")
    assert selector.probabilities([10, 3, 4], tokens=[10, 1, 2]).tolist() == [1, 0, 1]
    with pytest.raises(CurateError, match="token counts"):
        selector.probabilities([1.0])


def test_draws_follow_the_probabilities_and_repeat_by_step():
    selector = OnlineSelector(0.5, "flatten", 0)
    losses = torch.tensor([1.0, 2, 4, 8, 16]).repeat(4000)
    first = selector.keep(losses)
    assert first.view(-1, 5).float().mean(0).tolist() == pytest.approx(
        [0.25, 0.5, 1, 0, 0], abs=0.03
    )
    assert not torch.equal(selector.keep(losses), first)
    selector.start_step(0)
    assert torch.equal(selector.keep(losses), first)


def test_gathering_fills_a_batch_with_kept_items():
    starts = iter(range(0, 100, 5))

    def draw():
        start = next(starts)
        return range(start, start + 5), torch.tensor([9.0, 1, 9, 2, 9]), None

    assert OnlineSelector(0.25, "head").gather(draw, 5) == [1, 3, 6, 8, 11]


@pytest.mark.parametrize(
    "options",
    [{"quantile": 1.1}, {"quantile": math.nan}, {"min_probability": -1}, {"method": "tail"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(CurateError, match=f"{next(iter(options))} must be"):
        OnlineSelector(**{"quantile": 0.5, **options})
