"""Running a causal model for its token losses, without holding all its logits at once."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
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
    """Return the model inside torch.compile and the two kinds of DataParallel, in any order."""
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else unwrapped(compiled)


def is_sharded(model: nn.Module) -> bool:
    """Tell whether the ranks each hold a part of the weights, as with FSDP or DeepSpeed's ZeRO."""
    if not dist.is_initialized():
        return False
    from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel

    wrapped = (isinstance(each, FSDPModule | FullyShardedDataParallel) for each in model.modules())
    return any(wrapped) or hasattr(next(model.parameters()), "ds_id")


def _config(model: nn.Module) -> Any:
    config: Any = getattr(unwrapped(model), "config", None)
    return config.get_text_config() if hasattr(config, "get_text_config") else config


def context(model: nn.Module) -> int | None:
    """Return how many tokens the model takes at a time, if it says."""
    names = "max_position_embeddings", "max_seq_len"
    limits = (getattr(_config(model), name, None) for name in names)
    adapter = getattr(unwrapped(model), "active_peft_config", None)
    virtual = getattr(adapter, "num_virtual_tokens", None) or 0
    return next((limit - virtual for limit in limits if limit and limit > 0), None)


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

    def judge(self, hidden: Tensor, labels: Tensor, choices: bool) -> tuple[Tensor, Tensor]:
        weight: Tensor = self.linear.weight
        bias: Tensor | None = self.linear.bias
        precision: Any = nullcontext()
        if not torch.is_grad_enabled():
            # bf16 rounds a logit near 100 by up to 0.25, which is more than a known fact's loss.
            weight, bias = weight.float(), None if bias is None else bias.float()
            precision = torch.autocast(weight.device.type, enabled=False)

        def chunk(hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            return _judge(self.capped(nn.functional.linear(hidden, weight, bias)), labels, choices)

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
        _HEADS[model] = head if not is_sharded(model) and _agrees(model, head) else None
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
        finally:
            # Autocast would reuse these casts of the weights, which pass on no gradient.
            torch.clear_autocast_cache()
    return (
        bool(seen and getattr(output, "hidden_states", None))
        and torch.equal(seen[0].float(), output.hidden_states[-1][:, -1:].to(seen[0]).float())
        and torch.equal(head.capped(seen[1]).float(), output.logits.to(seen[1].device).float())
    )


def _judge(logits: Tensor, labels: Tensor, choices: bool) -> tuple[Tensor, Tensor]:
    """Return the losses, and with `choices` which labels were not the first choice."""
    missed = logits.argmax(-1) != labels if choices else torch.zeros_like(labels, dtype=torch.bool)
    return nn.functional.cross_entropy(logits.float(), labels, reduction="none"), missed


def _in_chunks(
    judge: Any, values: Tensor, labels: Tensor, logits_a_token: int
) -> tuple[Tensor, Tensor]:
    """Apply `judge` to a few tokens at a time. The backward pass computes each chunk again."""
    size = max(1, _CHUNK_LOGITS // logits_a_token)
    if len(labels) <= size:
        whole: tuple[Tensor, Tensor] = judge(values, labels)
        return whole
    if torch.is_grad_enabled():
        judge = partial(checkpoint, judge, use_reentrant=False)
    chunks = map(judge, torch.split(values, size), torch.split(labels, size))
    losses, missed = zip(*chunks, strict=True)
    return torch.cat(losses), torch.cat(missed)


def _check_positions(model: Any, width: int) -> None:
    """Refuse to run past a table of positions, which on a GPU would be a bare device assertion."""
    limit = context(model)
    if limit and width > limit:
        tables = (each for each in model.modules() if isinstance(each, nn.Embedding))
        if any(limit <= table.num_embeddings <= limit + 2 for table in tables):
            raise CurateError(
                f"the model takes {limit} tokens at a time, not {width}; give the loader the model"
            )


class Result(NamedTuple):
    """The first two have the shape of the labels."""

    losses: Tensor
    missed: Tensor
    balancing_loss: Tensor | None


def run(model: nn.Module, inputs: dict[str, Any], labels: Tensor, choices: bool) -> Result:
    """Judge each token. Losses are in nats, and `labels` are not shifted."""
    inner = unwrapped(model)
    _check_positions(inner, labels.shape[1])
    attention = getattr(_config(inner), "_attn_implementation", None) or ""
    if "position_ids" in inputs and "flash" in attention:
        # FlashAttention keeps packed rows apart only in a batch of one sequence.
        inputs = inputs | {n: inputs[n].reshape(1, -1) for n in ("input_ids", "position_ids")}
    # Prompt tuning puts virtual tokens before these.
    real = slice(None), slice(-inputs["input_ids"].shape[1], None)
    # The first label of a sequence is always ignored, so none rolls into the sequence before.
    wanted = labels.flatten().roll(-1)
    if head := _head(inner):
        places = (wanted != IGNORE).nonzero().flatten()
        output = model(**inputs, **_HIDDEN_STATES)
        hidden = output.hidden_states[-1][real].flatten(0, 1)
        judged = head.judge(hidden[places.to(hidden.device)], wanted[places], choices)
        losses, missed = (
            some.new_zeros(len(wanted)).index_copy(0, places.to(some.device), some)
            for some in judged
        )
    else:
        output = model(**inputs, use_cache=False)
        logits = output.logits[real].flatten(0, 1)
        judge = partial(_judge, choices=choices)
        losses, missed = _in_chunks(judge, logits, wanted.to(logits.device), logits.shape[1])
    return Result(
        losses.roll(1).view_as(labels), missed.roll(1).view_as(labels), _balancing(inner, output)
    )


def _balancing(model: Any, output: Any) -> Tensor | None:
    """Return the term that a mixture of experts adds to its loss, if it is set to give one."""
    loss = getattr(output, "aux_loss", None)
    if not isinstance(loss, Tensor):
        return None
    for holder in model, _config(model):
        for name in "router_aux_loss_coef", "aux_loss_coef":
            if (coefficient := getattr(holder, name, None)) is not None:
                return loss.mean() * float(coefficient)
    raise CurateError(f"{type(model).__name__} gives a balancing loss, but no coefficient for it")
