"""Tiny draft models that share the vocabulary of a pretrained model."""

from collections import Counter
from dataclasses import astuple, replace

import torch
from transformers import LlamaForCausalLM

from bench.evidence.cache import path_for, write_whole
from bench.evidence.models import Recipe, new_model, train

RECIPE = Recipe(vocabulary=4096)
OTHER = 0


def drafter(tokens: list[int], vocabulary: int) -> LlamaForCausalLM:
    """Train a model that drafts the most frequent of `tokens`, and reads the rest as one token.

    A softmax over all of GPT-2's vocabulary would make training ten times as slow.
    """
    frequent = [token for token, _ in Counter(tokens).most_common(RECIPE.vocabulary - 1)]
    places = torch.full([vocabulary], OTHER)
    places[frequent] = torch.arange(1, len(frequent) + 1)

    path = path_for("drafter", [tokens, astuple(RECIPE)])
    if not path.exists():
        trained = train(places[tokens].tolist(), RECIPE, seed=0)
        write_whole(path, lambda partial: torch.save(trained.state_dict(), partial))
    weights = torch.load(path)

    # The mean row gives the mean logit, so a token outside the list is never the best guess.
    weights["lm_head.weight"][OTHER] = weights["lm_head.weight"].mean(dim=0)
    for table in ("model.embed_tokens.weight", "lm_head.weight"):
        weights[table] = weights[table][places]
    model = new_model(replace(RECIPE, vocabulary=vocabulary))
    model.load_state_dict(weights)
    return model.eval()
