"""Small Llama-style language models, trained for one pass over a stream of tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import LlamaConfig, LlamaForCausalLM


@dataclass(frozen=True)
class Recipe:
    """A model's shape and how it is trained."""

    vocabulary: int
    width: int = 64
    layers: int = 1
    context: int = 128
    batch: int = 4
    layer_rate: float = 0.001
    table_rate: float = 0.02


def new_model(recipe: Recipe) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=recipe.vocabulary,
        hidden_size=recipe.width,
        intermediate_size=2 * recipe.width,
        num_hidden_layers=recipe.layers,
        num_attention_heads=2,
        num_key_value_heads=2,
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=None,
    )
    return LlamaForCausalLM(config)


def windows(tokens: list[int], recipe: Recipe) -> Tensor:
    """Cut a stream into rows that overlap by one token, so that each is predicted once."""
    return torch.tensor(tokens).unfold(0, recipe.context + 1, recipe.context)


def batch_loss(model: LlamaForCausalLM, rows: Tensor) -> Tensor:
    logits = model(rows[:, :-1], use_cache=False).logits
    return cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def train(tokens: list[int], recipe: Recipe, seed: int) -> LlamaForCausalLM:
    """Train a new model. The seed sets its first weights and the order of the windows."""
    torch.manual_seed(seed)
    model = new_model(recipe).train()
    # With the usual small embeddings and one rate, so short a run learns only word frequencies.
    torch.nn.init.normal_(model.model.embed_tokens.weight, std=0.3)
    tables = [model.model.embed_tokens.weight, model.lm_head.weight, model.model.norm.weight]
    groups = [
        {"params": tables, "lr": recipe.table_rate},
        {"params": model.model.layers.parameters(), "lr": recipe.layer_rate},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    rows = windows(tokens, recipe)
    batches = rows[torch.randperm(len(rows))].split(recipe.batch)
    warm_up = len(batches) / 20
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, 1 - step / len(batches))
    )
    for batch in batches:
        batch_loss(model, batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return model.eval()


@torch.inference_mode()
def mean_loss(model: LlamaForCausalLM, tokens: list[int], recipe: Recipe) -> float:
    """Return the loss on a stream of tokens, in nats per token."""
    rows = windows(tokens, recipe)
    total = sum(batch_loss(model, batch).item() * len(batch) for batch in rows.split(recipe.batch))
    return total / len(rows)
