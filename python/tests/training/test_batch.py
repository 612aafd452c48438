"""Each loss belongs to its own row or fact, and covers each of its tokens once."""

import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from pg_curate import CurateError
from pg_curate.training import Collator, Row, models, span_weights
from pg_curate.training.facts import marked_spans


def rows_of(*texts):
    return [Row(i, text, b"", marked_spans(text)) for i, text in enumerate(texts)]


def fact(text):
    return f"<|start_of_fact|>{text}<|end_of_fact|>"


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("length", [2, 7, 64])
def test_sums_ignore_padding_packing_and_the_context(model, tokenizer, reference, length, pack):
    rng = random.Random(length)
    texts = ["".join(rng.choices("ab 東.", k=size)) for size in (1, 2, 5, 6, 7, 12, 40, 70)]
    batch = Collator(tokenizer, length, pack=pack)(rows_of(*texts))
    expected = [reference(model, tokenizer, text, length) for text in texts]
    assert batch.sums(batch.token_losses(model)).tolist() == pytest.approx(
        [loss for loss, _ in expected], rel=1e-5
    )
    assert batch.tokens == [tokens for _, tokens in expected]
    assert batch.weights().sum() == sum(batch.tokens) + len(texts)
    assert batch.labels.shape[1] <= length


def test_packing_fills_sequences(tokenizer):
    assert Collator(tokenizer, 9, pack=True)(rows_of(*"abcdef")).lengths == [9, 9]


@pytest.mark.parametrize(
    ("kind", "sizes", "packs"),
    [
        ("llama", {"intermediate_size": 8, "num_attention_heads": 2}, True),
        ("mamba", {"state_size": 2}, False),
    ],
)
def test_other_architectures(tokenizer, reference, kind, sizes, packs):
    torch.manual_seed(0)
    common = {"vocab_size": len(tokenizer), "hidden_size": 8, "num_hidden_layers": 1}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **common, **sizes))
    batch = Collator(tokenizer, 32, pack=packs)(rows_of("Oslo", "Person 1 lives in Lima."))
    expected = reference(model, tokenizer, "Oslo")[0]
    assert batch.sums(batch.token_losses(model))[0].item() == pytest.approx(expected, rel=1e-5)
    if packs:
        models.check_packing(model, tokenizer)
    else:
        with pytest.raises(CurateError, match="cannot keep packed rows apart"):
            models.check_packing(model, tokenizer)


def test_a_long_row_runs_in_small_passes_with_the_same_gradient(model, tokenizer):
    sizes, gradients = [], []
    model.lm_head.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    batch = Collator(tokenizer, 8)(rows_of("x y z " * 9, "a"))
    for rows in (len(batch.lengths), batch.rows):
        sizes.clear()
        batch.rows = rows
        loss = batch.loss(batch.token_losses(model))
        gradients.append(torch.autograd.grad(loss, model.lm_head.weight)[0])
    assert max(sizes) == 2 < len(batch.lengths)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("length", [5, 64])
def test_a_facts_loss_is_that_of_its_answer(model, tokenizer, reference, length):
    rows = rows_of(
        "no fact", f"Person 1 lives in {fact('東京')}. And [dblookup('a', 'b') -> so] so"
    )
    batch = Collator(tokenizer, length, facts=True)(rows)
    sums = batch.sums(batch.token_losses(model))
    assert [rows[1].text[start:end] for start, end in batch.spans] == ["東京", "so"]
    assert batch.ids == [1, 1]
    plain = "Person 1 lives in 東京. And so"
    for i, (before, through) in enumerate([(17, 20), (25, 28)]):
        short, long = (reference(model, tokenizer, plain[:n], length) for n in (before, through))
        assert sums[i].item() == pytest.approx(long[0] - short[0], rel=1e-4)
        assert batch.tokens[i] == long[1] - short[1]


def test_a_token_in_two_facts_counts_once(tokenizer):
    assert len(tokenizer.encode("Person")) == 1
    batch = Collator(tokenizer, facts=True)(rows_of(fact("Per") + fact("son")))
    assert batch.tokens == [1]


def test_kept_facts_carry_the_weight_of_all_facts(tokenizer):
    (row,) = rows_of(f"q{fact('ww')}q{fact('xxx')}{fact('j')}")
    batch = Collator(tokenizer, facts=True)([row])
    assert batch.weights().tolist() == [[0, 1, 1, 1, 1, 1, 1, 1, 1, 1]]
    keep = torch.tensor([True, False, True])
    assert batch.weights(keep).tolist() == [[0, 1, 2, 2, 1, 0, 0, 0, 2, 1]]
    merged = [(row.spans[1][0], row.spans[2][1])]
    masked = Collator(tokenizer, facts=True)([row._replace(masked_spans=merged)])
    assert masked.weights().tolist() == [[0, 1, 3, 3, 1, 0, 0, 0, 0, 1]]


def test_no_kept_fact_divides_by_nothing():
    in_fact = torch.tensor([True, False])
    assert span_weights(in_fact, torch.tensor([False, False])).tolist() == [0, 1]


def test_a_rejected_row_has_no_weight(tokenizer):
    batch = Collator(tokenizer, 3)(rows_of("qq", "xxxx"))
    assert batch.weights(torch.tensor([True, False])).sum() == 3
    assert batch.weights(torch.tensor([False, True])).sum() == 5


def test_idle_parameters_are_noticed(model):
    assert not models.has_idle_parameters(model)
    assert all(each.grad is None for each in model.parameters())
    model.tower = torch.nn.Linear(1, 1)
    assert models.has_idle_parameters(model)
