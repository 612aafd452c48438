"""The pruning experiment's transformer is the one that PyTorch would compute."""

import numpy as np
import pytest

from bench.facts.model import MOMENTUM, SMOOTHING, Model, Shape

torch = pytest.importorskip("torch")
F = torch.nn.functional

SHAPE = Shape(vocabulary=40, outputs=32, context=7, width=32, hidden=48)


def reference_losses(layers, tokens):
    def norm(x):
        return F.rms_norm(x, [SHAPE.width], eps=1e-5)

    x = layers["token"][tokens[:, :-1]] + layers["position"]
    q, k, v = (norm(x) @ layers["qkv"]).unflatten(2, (3, -1, 4)).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + attended.transpose(1, 2).flatten(2) @ layers["mix"]
    x = x + (norm(x) @ layers["up"]).relu() @ layers["down"]
    return F.cross_entropy((norm(x) @ layers["head"]).mT, tokens[:, 1:], reduction="none")


def test_losses_gradients_and_steps_match_pytorch():
    random = np.random.default_rng(0)
    model = Model(SHAPE, random)
    layers = {
        name: torch.tensor(matrix, dtype=torch.float64, requires_grad=True)
        for name, matrix in SHAPE.split(model.weights).items()
    }
    optimizer = torch.optim.AdamW(layers.values(), 0.01, (MOMENTUM, SMOOTHING), weight_decay=0.1)

    # Batches that do not fill the kernel's chunks, with gaps and ragged ends.
    for size in (19, 8, 1, 30):
        tokens = random.integers(SHAPE.outputs, size=(size, SHAPE.context + 1))
        tokens[:, 0] = random.integers(SHAPE.vocabulary, size=size)
        emphasis = random.choice([0, 0, 1, 2.5], size=(size, SHAPE.context))
        expected = reference_losses(layers, torch.from_numpy(tokens))
        np.testing.assert_allclose(
            model.losses(tokens, emphasis), expected.detach().numpy() * (emphasis != 0), atol=1e-3
        )

        optimizer.zero_grad()
        (expected * torch.from_numpy(emphasis)).sum().backward()
        optimizer.step()
        model.step(tokens, emphasis, rate=0.01, decay=0.1)
        gradients, weights = SHAPE.split(model.gradient), SHAPE.split(model.weights)
        for name, layer in layers.items():
            np.testing.assert_allclose(gradients[name], layer.grad, atol=2e-3, err_msg=name)
            np.testing.assert_allclose(weights[name], layer.detach(), atol=2e-4, err_msg=name)
