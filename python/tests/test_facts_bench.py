"""The pruning experiment measures what it says: a causal model, and losses of whole answers."""

import pytest

torch = pytest.importorskip("torch")

import numpy as np  # noqa: E402

from bench.facts import model, passages, prose, store  # noqa: E402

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


def test_the_prose_model_cannot_see_the_token_that_it_predicts():
    tokens = torch.randint(passages.VOCABULARY, (2, passages.CONTEXT + 1))
    tokens[1, :20] = tokens[0, :20]
    tokens[1, 20] = (tokens[0, 20] + 1) % passages.VOCABULARY
    logits = prose.ProseModel(16)(tokens)
    torch.testing.assert_close(logits[0, :20], logits[1, :20])
    assert not torch.allclose(logits[0, 20], logits[1, 20])


def test_a_fact_has_its_own_tokens_across_the_sequences_of_a_long_text():
    # Without merges a token is a byte.
    bpe = passages.train_tokenizer([])
    texts = ["a" * 60 + "XXXXXXXX" + "b" * 70 + "YY", "no fact", "é ZZZ"]
    sequences = passages.Sequences(texts, bpe)
    facts = sequences.facts([[(60, 68), (138, 140)], [], [(2, 5)]])
    targets = sequences.tokens[:, 1:]

    assert facts.ids == [0, 0, 2]
    assert sequences.real.sum() == sum(len(text.encode()) for text in texts)
    assert sequences.tokens[1, 0] == sequences.tokens[0, -1]
    assert facts.sums(torch.ones(targets.shape)).tolist() == [8, 2, 3]
    for index, letter in enumerate("XYZ"):
        assert torch.equal(facts.of_token == index, targets == bpe.token_to_id(letter))


def test_the_store_reports_the_spans_that_prune_kept(dsn):
    texts = ["She saw Oslo in 1952 with Ada.", "nothing", "He left Rome."]
    with store.open_store(dsn, texts) as opened:
        spans = opened.find_facts()
        assert list(map(len, spans)) == [3, 0, 1]
        opened.describe([0, 0, 0, 2], np.ones(4, int), spans[0] + spans[2])
        kept = opened.prune(1, np.array([4.0, 1, 3, 2]), quantile=0.5, method="head")
    assert kept.tolist() == [False, True, False, True]
