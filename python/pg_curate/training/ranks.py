"""This process's place among those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else int(os.environ.get("RANK", 0))


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def joined() -> Iterator[torch.device]:
    """Join the other ranks, if there are any, and yield this rank's device."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if world_size() == 1:
        yield device
        return
    # Ranks wait while the first one prunes, which on a large corpus outlasts the usual timeout.
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=12))
    yield device
    dist.barrier()
    dist.destroy_process_group()


def gather(value: T) -> list[T]:
    """Return every rank's value, once all have arrived."""
    if not dist.is_initialized():
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def on_first(work: Callable[[], T]) -> T:
    """Run `work` on rank 0 once all ranks have arrived, and give its result to all."""
    gather(None)
    result: Any = work() if rank() == 0 else None
    first: T = gather(result)[0]
    return first


def total(value: torch.Tensor) -> torch.Tensor:
    """Sum a tensor over the ranks, in place."""
    if dist.is_initialized():
        dist.all_reduce(value)
    return value
