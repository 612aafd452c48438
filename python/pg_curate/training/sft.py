"""What `CurateMixin` must know of TRL's SFTTrainer, which prepares its data in its own way."""

import copy
from collections.abc import Callable
from typing import Any

from pg_curate.errors import CurateError
from pg_curate.training import network

_POSITIONAL = "model", "args", "data_collator", "train_dataset"
# Options that would change the labels or the loss, each with the values that do not.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "loss_type": (None, "nll", "chunked_nll"),
    "completion_only_loss": (None, False),
    "router_aux_loss_coef": (None, 0),
}


def is_trl(trainer: object) -> bool:
    return any(kind.__module__.startswith("trl.") for kind in type(trainer).__mro__)


def initialize(
    trainer: Any, init: Callable[..., None], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Run TRL's `__init__` on a stand-in for the rows, since it takes only a `datasets.Dataset`."""
    import datasets  # type: ignore[import-untyped]

    if len(args) > len(_POSITIONAL):
        raise TypeError("the arguments after train_dataset must be given by name")
    kwargs = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    settings: Any = copy.copy(kwargs.get("args"))
    given = [n for n, usual in _UNSUPPORTED.items() if getattr(settings, n, None) not in usual]
    for name in given + ["formatting_func"] * bool(kwargs.get("formatting_func")):
        raise CurateError(f"{type(trainer).__name__} makes its own labels and loss; unset {name}")
    if getattr(settings, "assistant_only_loss", False):
        # Only the assistant's tokens count anyway, and TRL would look for chats in the stand-in.
        settings.assistant_only_loss = False
    stand_in = {"input_ids": [[0]], "labels": [[0]], "text_hash": [""]}
    init(**kwargs | {"args": settings, "train_dataset": datasets.Dataset.from_dict(stand_in)})
    trainer.train_dataset = kwargs.get("train_dataset")


def max_length(trainer: Any) -> int | None:
    limits = getattr(trainer.args, "max_length", None), network.context(trainer.model)
    return min(filter(None, limits), default=None)


def packs(trainer: Any) -> bool:
    return any(getattr(trainer.args, name, False) for name in ("packing", "padding_free"))


def model_arguments(trainer: Any) -> dict[str, Any]:
    """SFTTrainer asks a mixture of experts for its balancing loss, whatever its config says."""
    return {"output_router_logits": True} if getattr(trainer, "aux_loss_enabled", False) else {}
