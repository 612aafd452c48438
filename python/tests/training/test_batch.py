"""Each loss belongs to its own row or fact, and covers each of its tokens once."""

import copy
import random

import pytest
import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM
from transformers.modeling_flash_attention_utils import _is_packed_sequence

from pg_curate import CurateError
from pg_curate.training import Collator, Row, models, network, span_weights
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
    model.transformer.ln_f.register_forward_hook(lambda _, x, __: sizes.append(len(x[0])))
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


@pytest.mark.parametrize(
    ("kind", "options", "own_head"),
    [
        ("llama", {}, True),
        ("gemma2", {"final_logit_softcapping": 2.0}, True),
        ("granite", {"logits_scaling": 3.0}, False),
    ],
)
def test_losses_in_chunks_are_the_models_own(tiny, tokenizer, monkeypatch, kind, options, own_head):
    model = tiny(kind, **options)
    batch = Collator(tokenizer)(rows_of("Person 1 lives in Lima. And so on.", "Oslo"))
    expected = model(**batch.inputs, labels=batch.labels).loss
    monkeypatch.setattr(network, "_CHUNK_LOGITS", 3 * len(tokenizer))
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.shape) or t, lambda t: t
    ):
        found = batch.loss(batch.token_losses(model))
    assert ((3, len(tokenizer)) in sizes) != own_head
    assert all(size[0] <= 16 for size in sizes if size[1:] == (len(tokenizer),))
    weights = list(model.parameters())
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (found, expected)))


def test_scoring_in_bf16_keeps_small_losses(tiny, tokenizer):
    model = tiny("llama")
    batch = Collator(tokenizer)(rows_of("Person 1 lives in Lima."))
    # Logits near 100, as GPT-2's are, which bf16 rounds to halves.
    model.lm_head.bias = torch.nn.Parameter(torch.full([len(tokenizer)], 100.0))
    with torch.no_grad():
        exact = batch.token_losses(model)
    errors = []
    for mode in torch.no_grad(), torch.enable_grad():
        with mode, torch.autocast("cpu", torch.bfloat16):
            errors.append((batch.token_losses(model) - exact).abs().mean().item())
    assert errors[0] < errors[1] / 3


def test_later_passes_replay_the_dropout_of_the_batchs_device(model, tokenizer, monkeypatch):
    # PyTorch asks this which device's generator to save, and it looks only at tensor arguments.
    infer, seen = torch.utils.checkpoint._infer_device_type, []

    def watch(*arguments):
        seen.append(any(isinstance(each, torch.Tensor) for each in arguments))
        return infer(*arguments)

    monkeypatch.setattr(torch.utils.checkpoint, "_infer_device_type", watch)
    Collator(tokenizer, 8)(rows_of("x y z " * 9)).token_losses(model.train())
    assert seen and all(seen)


def test_every_piece_starts_with_the_start_token(tokenizer):
    batch = Collator(tokenizer, 5)(rows_of("x y z " * 5))
    assert len(batch.lengths) > 2
    assert set(batch.inputs["input_ids"][:, 0].tolist()) == {tokenizer.bos_token_id}


@pytest.mark.parametrize("facts", [False, True])
def test_a_chat_templates_start_and_end_are_not_doubled(tokenizer, facts):
    text = f"in {fact('Oslo')}"
    plain, templated = (
        Collator(tokenizer, facts=facts)(rows_of(each)) for each in (text, f"<s>{text}<s>")
    )
    assert plain.inputs["input_ids"].tolist() == templated.inputs["input_ids"].tolist()
    assert plain.owners.tolist() == templated.owners.tolist()


@pytest.mark.parametrize(("name", "packs"), [("like_flash", True), ("by_another_name", False)])
def test_attention_that_separates_rows_only_in_a_batch_of_one(
    tiny, tokenizer, reference, name, packs
):
    def attend(module, query, key, value, mask, position_ids, **_):
        length = query.shape[2]
        allowed = torch.ones(length, length, dtype=torch.bool).tril()
        if _is_packed_sequence(position_ids, len(query)):
            rows = (position_ids[0] == 0).cumsum(0)
            allowed &= rows == rows[:, None]
        attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, allowed)
        return attended.transpose(1, 2), None

    texts = ["Person 1", "Oslo", "lives in Lima", "so on", "a", "And so"]
    model = tiny("llama")
    expected = [reference(model, tokenizer, text)[0] for text in texts]
    AttentionInterface.register(name, attend)
    model.config._attn_implementation = name
    batch = Collator(tokenizer, 14, pack=True)(rows_of(*texts))
    assert 1 < len(batch.lengths) < len(texts)
    assert (
        batch.sums(batch.token_losses(model)).tolist() == pytest.approx(expected, 1e-4)
    ) == packs
    if packs:
        models.check_packing(model, tokenizer)
    else:
        with pytest.raises(CurateError, match="cannot keep packed rows apart"):
            models.check_packing(model, tokenizer)


def test_only_a_token_that_occurs_must_fit_the_model(model, tokenizer):
    larger = copy.deepcopy(tokenizer)
    larger.add_tokens(["<image>"])
    collate = Collator(larger, model=model)
    assert collate(rows_of("Oslo")).token_losses(model).isfinite().all()
    with pytest.raises(CurateError, match=f"row 1 has token {len(tokenizer)}, but"):
        collate(rows_of("Oslo", "an <image>"))


def test_sequences_fit_the_model_or_are_refused(model, tokenizer):
    rows = rows_of("x" * 100)
    assert Collator(tokenizer, model=model)(rows).lengths[0] == 64
    with pytest.raises(CurateError, match="takes 64 tokens at a time, not 102"):
        Collator(tokenizer)(rows).token_losses(model)


def test_passes_within_a_budget_of_tokens(model, tokenizer):
    collate, sizes = Collator(tokenizer, 16), []
    encoded = collate.encode(rows_of("x" * 70, "Oslo", *"abcdef"))
    whole = collate.assemble(encoded).token_losses(model)
    model.transformer.wte.register_forward_hook(lambda _, x, __: sizes.append(x[0].numel()))
    torch.testing.assert_close(collate.assemble(encoded, 32).token_losses(model), whole)
    assert max(sizes) == 32
