"""Running a causal model for its token losses, without holding all its logits at once."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from pg_curate.errors import CurateError

IGNORE = -100
DEFAULT_MAX_LENGTH = 1024

# How many logits exist at a time. Each takes about twelve bytes in the backward pass.
_CHUNK_LOGITS = 2**27
_HIDDEN_STATES = {"use_cache": False, "logits_to_keep": 1, "output_hidden_states": True}


def unwrapped(model: nn.Module) -> Any:
    """Return the model inside torch.compile and DistributedDataParallel, in either order."""
    if isinstance(model, DistributedDataParallel):
        return unwrapped(model.module)
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else unwrapped(compiled)


def _config(model: nn.Module) -> Any:
    config: Any = getattr(unwrapped(model), "config", None)
    return config.get_text_config() if hasattr(config, "get_text_config") else config


def context(model: nn.Module) -> int | None:
    """Return how many tokens the model takes at a time, if it says."""
    names = "max_position_embeddings", "max_seq_len"
    limits = (getattr(_config(model), name, None) for name in names)
    return next((limit for limit in limits if limit and limit > 0), None)


def sequence_length(model: nn.Module, wanted: int | None) -> int:
    """Return `wanted`, or a default, within the model's context."""
    limit = context(model)
    if wanted and limit and wanted > limit:
        raise CurateError(f"the model takes {limit} tokens at a time, not {wanted}")
    return wanted or min(limit or DEFAULT_MAX_LENGTH, DEFAULT_MAX_LENGTH)


def vocabulary(model: nn.Module) -> int | None:
    return getattr(unwrapped(model).get_input_embeddings(), "num_embeddings", None)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn dropout off, and then put each module back in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


@dataclass(frozen=True)
class _Head:
    """What turns a model's last hidden states into its logits."""

    linear: nn.Linear
    cap: float | None

    def capped(self, logits: Tensor) -> Tensor:
        return (logits / self.cap).tanh() * self.cap if self.cap else logits

    def losses(self, hidden: Tensor, labels: Tensor) -> Tensor:
        weight: Tensor = self.linear.weight
        bias: Tensor | None = self.linear.bias
        precision: Any = nullcontext()
        if not torch.is_grad_enabled():
            # bf16 rounds a logit near 100 by up to 0.25, which is more than a known fact's loss.
            weight, bias = weight.float(), None if bias is None else bias.float()
            precision = torch.autocast(weight.device.type, enabled=False)

        def chunk(hidden: Tensor, labels: Tensor) -> Tensor:
            return _cross_entropy(self.capped(nn.functional.linear(hidden, weight, bias)), labels)

        with precision:
            return _in_chunks(chunk, hidden.to(weight), labels.to(weight.device), len(weight))


_HEADS: WeakKeyDictionary[nn.Module, _Head | None] = WeakKeyDictionary()


def _head(model: Any) -> _Head | None:
    """Return the model's head, if it does nothing but what `_Head` does."""
    linear = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    # A quantised, adapted or sharded head works only within the model's own forward pass.
    if type(linear) is not nn.Linear or type(linear.weight) is not nn.Parameter:
        return None
    if linear.weight.shape != (linear.out_features, linear.in_features) or linear.weight.is_meta:
        return None
    known = _HEADS.get(model)
    if model not in _HEADS or (known and known.linear is not linear):
        head = _Head(linear, getattr(_config(model), "final_logit_softcapping", None))
        _HEADS[model] = head if _agrees(model, head) else None
    return _HEADS[model]


def _agrees(model: Any, head: _Head) -> bool:
    """See what goes into the head, and what the model makes of logits that are planted there."""
    seen: list[Tensor] = []

    def plant(_module: Any, inputs: Any, logits: Tensor) -> Tensor:
        planted = torch.linspace(-64, 64, logits.shape[-1]).to(logits).expand_as(logits)
        seen[:] = inputs[0], planted
        return planted.clone()

    tokens = torch.tensor([[0, 1]], device=model.get_input_embeddings().weight.device)
    with head.linear.register_forward_hook(plant), evaluating(model), torch.no_grad():
        try:
            output = model(input_ids=tokens, **_HIDDEN_STATES)
        except TypeError:
            return False
    return (
        bool(seen and getattr(output, "hidden_states", None))
        and torch.equal(seen[0].float(), output.hidden_states[-1][:, -1:].to(seen[0]).float())
        and torch.equal(head.capped(seen[1]).float(), output.logits.to(seen[1].device).float())
    )


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.float(), labels, reduction="none")


def _in_chunks(loss: Any, values: Tensor, labels: Tensor, logits_a_token: int) -> Tensor:
    """Apply `loss` to a few tokens at a time. The backward pass computes each chunk again."""
    size = max(1, _CHUNK_LOGITS // logits_a_token)
    chunks = zip(torch.split(values, size), torch.split(labels, size), strict=True)
    if len(labels) <= size or not torch.is_grad_enabled():
        return torch.cat([loss(*chunk) for chunk in chunks])
    return torch.cat([checkpoint(loss, *chunk, use_reentrant=False) for chunk in chunks])


def _check_positions(model: Any, width: int) -> None:
    """Refuse to run past a table of positions, which on a GPU would be a bare device assertion."""
    limit = context(model)
    if limit and width > limit:
        tables = (each for each in model.modules() if isinstance(each, nn.Embedding))
        if any(limit <= table.num_embeddings <= limit + 2 for table in tables):
            raise CurateError(
                f"the model takes {limit} tokens at a time, not {width}; give the loader the model"
            )


def token_losses(model: nn.Module, inputs: dict[str, Tensor], labels: Tensor) -> Tensor:
    """Return each token's loss in nats, in the shape of `labels`, which are not shifted."""
    inner = unwrapped(model)
    _check_positions(inner, labels.shape[1])
    attention = getattr(_config(inner), "_attn_implementation", None) or ""
    if "position_ids" in inputs and "flash" in attention:
        # FlashAttention keeps packed rows apart only in a batch of one sequence.
        inputs = {name: tensor.reshape(1, -1) for name, tensor in inputs.items()}
    # The first label of a sequence is always ignored, so none rolls into the sequence before.
    wanted = labels.flatten().roll(-1)
    if head := _head(inner):
        places = (wanted != IGNORE).nonzero().flatten()
        output = model(**inputs, **_HIDDEN_STATES)
        hidden = output.hidden_states[-1].flatten(0, 1)
        some = head.losses(hidden[places.to(hidden.device)], wanted[places])
        losses = some.new_zeros(len(wanted)).index_copy(0, places.to(some.device), some)
    else:
        logits = model(**inputs, use_cache=False).logits.flatten(0, 1)
        losses = _in_chunks(_cross_entropy, logits, wanted.to(logits.device), logits.shape[1])
    return losses.roll(1).view_as(labels)
