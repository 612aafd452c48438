"""Scoring, training and pruning with PyTorch, for the command and for users' own loops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pg_curate.training.batch import Batch
    from pg_curate.training.collator import Collator
    from pg_curate.training.dataset import CorpusDataset
    from pg_curate.training.rows import Row
    from pg_curate.training.selector import OnlineSelector, span_weights
    from pg_curate.training.trainer import CurateMixin, CurateTrainer
    from pg_curate.training.writer import LossWriter

__all__ = [
    "Batch",
    "Collator",
    "CorpusDataset",
    "CurateMixin",
    "CurateTrainer",
    "LossWriter",
    "OnlineSelector",
    "Row",
    "span_weights",
]

_MODULES = {
    "Batch": "batch",
    "Collator": "collator",
    "CorpusDataset": "dataset",
    "CurateMixin": "trainer",
    "CurateTrainer": "trainer",
    "LossWriter": "writer",
    "OnlineSelector": "selector",
    "Row": "rows",
    "span_weights": "selector",
}


def __getattr__(name: str) -> Any:
    """Import on first use: every command loads this package, and few need PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
