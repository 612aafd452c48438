"""Models that are wrapped, adapted, mixed or run in low precision give their own losses."""

import pytest
import torch
from peft import PrefixTuningConfig, PromptTuningConfig, get_peft_model

from pg_curate import CurateError
from pg_curate.training import Collator, Row, models

ROWS = [Row(1, "Person 1 lives in Lima. And so on.", b""), Row(2, "Oslo", b"")]


def assert_own_loss(model, batch, runs=None):
    expected = model(**batch.inputs, labels=batch.labels).loss
    found = batch.loss(batch.token_losses(runs or model))
    weights = [each for each in model.parameters() if each.requires_grad]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (found, expected)))


def test_every_weight_has_a_gradient_on_the_first_batch_in_bf16(tiny, tokenizer):
    model, batch = tiny("llama"), Collator(tokenizer)(ROWS)
    with torch.autocast("cpu", torch.bfloat16):
        losses = batch.token_losses(model)
    batch.loss(losses).backward()
    assert [name for name, each in model.named_parameters() if each.grad is None] == []


def test_a_mixture_of_experts_keeps_its_balancing_loss(tiny, tokenizer):
    model = tiny("mixtral", output_router_logits=True, router_aux_loss_coef=0.5)
    batch = Collator(tokenizer)(ROWS)
    assert_own_loss(model, batch)
    assert batch.balancing_loss > 0.4


def test_data_parallel_makes_no_logits_either(tiny, tokenizer):
    model, made = tiny("llama"), []
    batch = Collator(tokenizer, model=torch.nn.DataParallel(model))(ROWS)
    assert_own_loss(model, batch, torch.nn.DataParallel(model))
    model.lm_head.register_forward_hook(lambda _, __, logits: made.append(logits.shape[1]))
    batch.token_losses(torch.nn.DataParallel(model))
    assert made == [1]


@pytest.mark.parametrize("config", [PromptTuningConfig, PrefixTuningConfig])
@pytest.mark.parametrize("options", [{}, {"logits_scaling": 3.0}])
def test_virtual_tokens_shift_no_loss(tiny, tokenizer, config, options):
    base = tiny("granite", max_position_embeddings=64, **options)
    model = get_peft_model(base, config(task_type="CAUSAL_LM", num_virtual_tokens=3))
    collate = Collator(tokenizer, model=model)
    assert_own_loss(model, collate(ROWS))
    assert collate.max_length == 61


@pytest.mark.filterwarnings("ignore:Position ids")
def test_virtual_tokens_cannot_be_packed(tiny, tokenizer):
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    with pytest.raises(CurateError, match="cannot keep packed rows apart"):
        models.check_packing(get_peft_model(tiny("llama"), config), tokenizer)
