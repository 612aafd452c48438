"""Load, export, score and train on corpora curated in PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pg_curate.errors import CurateError

if TYPE_CHECKING:
    from pg_curate.router import Router
    from pg_curate.training import (
        CorpusDataset,
        CurateMixin,
        CurateTrainer,
        LossWriter,
        OnlineSelector,
    )

__version__ = "1.2.0"
__all__ = [
    "CorpusDataset",
    "CurateError",
    "CurateMixin",
    "CurateTrainer",
    "LossWriter",
    "OnlineSelector",
    "Router",
]


def __getattr__(name: str) -> Any:
    """Import a class on first use, because PyTorch is optional and slow to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".router" if name == "Router" else ".training", __name__), name)
