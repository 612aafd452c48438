"""What tells one model or tokenizer from another, whatever it is called."""

from typing import Any

import msgspec
import torch
import xxhash

from pg_curate.loss_table import Start
from pg_curate.tokens.tokenizer import Tokenizer
from pg_curate.training import network

_SAMPLED_WEIGHTS = 4096


def start(run: str, step: int, model: Any, tokenizer: Any, options: dict[str, Any]) -> Start:
    model = network.unwrapped(model)
    vocabulary = msgspec.json.encode(sorted(tokenizer.get_vocab().items()))
    return Start(
        run=run,
        first_step=step,
        model=_name(model),
        weights_hash=_weights_hash(model),
        parameters=sum(each.numel() for each in model.parameters()),
        tokenizer=str(tokenizer.name if isinstance(tokenizer, Tokenizer) else _name(tokenizer)),
        tokenizer_hash=xxhash.xxh3_64_hexdigest(vocabulary),
        options=options,
    )


def _name(part: Any) -> str:
    return str(getattr(part, "name_or_path", None) or type(part).__name__)


def same(first: Start, second: Start) -> bool:
    return (first.weights_hash, first.tokenizer_hash) == (
        second.weights_hash,
        second.tokenizer_hash,
    )


def _weights_hash(model: Any) -> str | None:
    """Hash the start of each weight, rounded so that loading it in bf16 makes no difference."""
    digest = xxhash.xxh3_64()
    for weight in model.parameters():
        if type(weight) is not torch.nn.Parameter or weight.is_meta:
            return None
        sample = weight.detach().flatten()[:_SAMPLED_WEIGHTS].cpu().bfloat16()
        digest.update(sample.float().numpy().tobytes())
    return digest.hexdigest()
