"""The pruning experiment measures what it says: a causal model, and losses of whole answers."""

import pytest

torch = pytest.importorskip("torch")

from bench.facts import model  # noqa: E402

SHAPE = model.Shape(vocabulary=40, outputs=32, context=12, width=16, hidden=48)


@pytest.fixture
def tokens():
    return torch.randint(32, (5, SHAPE.context + 1), generator=torch.Generator().manual_seed(0))


def test_short_attention_equals_pytorchs(tokens, monkeypatch):
    transformer = model.Transformer(SHAPE, seed=0)
    weights = torch.tensor([0, 0, 1, 2.5, 0, 1, 1, 1, 1, 1, 0, 0]).expand(5, -1)
    short = transformer(tokens, weights)
    monkeypatch.setattr(model, "SHORT_CONTEXT", 0)
    torch.testing.assert_close(short, transformer(tokens, weights))


def test_chances_of_all_answers_sum_to_one(tokens):
    """A model that could see a token while predicting it would fail this."""
    answers = torch.cartesian_prod(torch.arange(32), torch.arange(32))
    rows = tokens[0].repeat(len(answers), 1)
    rows[:, 4:6] = answers
    weights = torch.zeros(len(rows), SHAPE.context)
    weights[:, 3:5] = 1
    losses = model.Transformer(SHAPE, seed=0)(rows, weights)
    assert (-losses).exp().sum().item() == pytest.approx(1, abs=1e-4)
