"""A one-layer transformer trained by AdamW. The arithmetic is in transformer.c."""

import ctypes
import functools
import math
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tokens = NDArray[np.int32]

MOMENTUM, SMOOTHING = 0.9, 0.99


@dataclass(frozen=True)
class Shape:
    """The model predicts only the first `outputs` tokens of its vocabulary."""

    vocabulary: int
    outputs: int
    context: int
    width: int
    hidden: int

    @property
    def layers(self) -> dict[str, tuple[int, int]]:
        """The matrices, in the order of the Weights struct."""
        return {
            "token": (self.vocabulary, self.width),
            "position": (self.context, self.width),
            "qkv": (self.width, 3 * self.width),
            "mix": (self.width, self.width),
            "up": (self.width, self.hidden),
            "down": (self.hidden, self.width),
            "head": (self.width, self.outputs),
        }

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.layers.values()))

    def split(self, flat: Floats) -> dict[str, Floats]:
        """View a vector of weights or gradients as its matrices."""
        ends = np.cumsum([math.prod(size) for size in self.layers.values()])
        parts = zip(self.layers.items(), np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(size) for (name, size), part in parts}


@functools.cache
def compile_kernel(shape: Shape) -> Callable[..., None]:
    """Build transformer.c for this shape and this processor."""
    sizes = [f"-D{name.upper()}={size}" for name, size in asdict(shape).items()]
    flags = ["-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC"]
    source = Path(__file__).with_name("transformer.c")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/transformer.so"
        subprocess.run(["gcc", *flags, *sizes, "-o", library, source, "-lm"], check=True)
        kernel = ctypes.CDLL(library).evaluate
    kernel.argtypes = [*[ctypes.c_void_p] * 2, ctypes.c_int, *[ctypes.c_void_p] * 4]
    kernel.restype = None
    return kernel


def aligned_zeros(size: int) -> Floats:
    """The kernel loads whole vectors, which must start on a multiple of 64 bytes."""
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]


class Model:
    def __init__(self, shape: Shape, random: np.random.Generator) -> None:
        self.kernel = compile_kernel(shape)
        self.weights, self.gradient, self.mean, self.square = (
            aligned_zeros(shape.parameters) for _ in range(4)
        )
        self.steps = 0
        for name, matrix in shape.split(self.weights).items():
            spread = 1 if name in ("token", "position") else len(matrix) ** -0.5
            matrix[:] = random.normal(0, spread, matrix.shape)

    def losses(self, tokens: Tokens, emphasis: Floats, differentiate: bool = False) -> Floats:
        """The loss of each token but the first, or 0 where its emphasis is 0."""
        losses = np.zeros(emphasis.shape, np.float32)
        arrays = (
            np.ascontiguousarray(tokens[:, :-1], np.int32),
            np.ascontiguousarray(tokens[:, 1:], np.int32),
            np.ascontiguousarray(emphasis, np.float32),
            losses,
        )
        gradient = self.gradient.ctypes.data if differentiate else None
        self.kernel(
            self.weights.ctypes.data, gradient, len(tokens), *(a.ctypes.data for a in arrays)
        )
        return losses

    def step(self, tokens: Tokens, emphasis: Floats, rate: float, decay: float) -> None:
        """Take one AdamW step down the sum of emphasis × loss."""
        self.losses(tokens, emphasis, differentiate=True)
        self.steps += 1
        self.mean += (1 - MOMENTUM) * (self.gradient - self.mean)
        self.square += (1 - SMOOTHING) * (self.gradient**2 - self.square)
        unbias = math.sqrt(1 - SMOOTHING**self.steps) / (1 - MOMENTUM**self.steps)
        self.weights *= 1 - rate * decay
        self.weights -= rate * unbias * self.mean / (np.sqrt(self.square) + 1e-8)
