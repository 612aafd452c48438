"""A causal transformer of one layer, small enough that a CPU can fill its capacity."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 4


@dataclass(frozen=True)
class Shape:
    """The model predicts only the first `outputs` tokens of its vocabulary."""

    vocabulary: int
    outputs: int
    context: int
    width: int
    hidden: int


class Transformer(nn.Module):
    """Activations are feature × position × row: only the rows are many enough to fill vectors."""

    def __init__(self, shape: Shape, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def matrix(rows: int, columns: int, spread: float | None = None) -> nn.Parameter:
            noise = torch.randn(rows, columns, generator=generator)
            return nn.Parameter(noise * (spread or columns**-0.5))

        self.token = matrix(shape.width, shape.vocabulary, spread=1)
        self.position = matrix(shape.width, shape.context, spread=1)
        self.qkv = matrix(3 * shape.width, shape.width)
        self.mix = matrix(shape.width, shape.width)
        self.up = matrix(shape.hidden, shape.width)
        self.down = matrix(shape.width, shape.hidden)
        self.head = matrix(shape.outputs, shape.width)

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def forward(self, tokens: Tensor, answer: int) -> tuple[Tensor, Tensor]:
        """Return the loss of each row's last `answer` tokens, and whether all are the likeliest."""
        tokens = tokens.T
        x = self.token.index_select(1, tokens[:-1].flatten()).unflatten(1, (len(tokens) - 1, -1))
        x = x + self.position[:, :, None]
        q, k, v = _linear(self.qkv, _norm(x)).unflatten(0, (3, HEAD_WIDTH, -1))
        x = x[:, -answer:] + _linear(self.mix, _attend(q[:, :, -answer:], k, v))
        x = x + _linear(self.down, _linear(self.up, _norm(x)).relu())
        logits, wanted = _linear(self.head, _norm(x)), tokens[-answer:]
        losses = functional.cross_entropy(logits[None], wanted[None], reduction="none")[0]
        likeliest = logits.detach().amax(dim=0) == logits.detach().gather(0, wanted[None])[0]
        return losses.sum(dim=0), likeliest.all(dim=0)


def _linear(matrix: Tensor, x: Tensor) -> Tensor:
    return (matrix @ x.flatten(1)).unflatten(1, x.shape[1:])


def _norm(x: Tensor) -> Tensor:
    return x * ((x * x).mean(dim=0) + 1e-5).rsqrt()


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each is feature × head × position × row. The queries are those of the last positions."""
    asking, known = queries.shape[2], keys.shape[2]
    future = torch.full((known, known), -torch.inf).triu(1)[-asking:]
    # For so few positions, plain products are faster than PyTorch's attention kernel.
    scores = future[:, :, None]
    for query, key in zip(queries * HEAD_WIDTH**-0.5, keys, strict=True):
        scores = scores.addcmul(query[:, :, None], key[:, None])
    shares = scores.softmax(dim=2)
    return torch.cat([(shares * value[:, None]).sum(dim=2) for value in values])
