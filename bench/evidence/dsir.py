"""DSIR (Xie et al., 2023) as a baseline, through the authors' data-selection package."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from data_selection import HashedNgramDSIR


def log_weights(corpus: list[str], target: list[str]) -> list[float | None]:
    """Return each document's log importance weight, or None if DSIR finds it too short."""
    texts = {"corpus": corpus, "target": target}

    def read(name: str) -> Iterator[dict[str, str]]:
        return ({"text": text} for text in texts[name])

    with tempfile.TemporaryDirectory() as folder:
        dsir = HashedNgramDSIR(
            ["corpus"],
            ["target"],
            folder,
            raw_load_dataset_fn=read,
            target_load_dataset_fn=read,
            num_proc=1,
        )
        dsir.fit_importance_estimator()
        dsir.compute_importance_weights()
        weights = np.load(Path(dsir.log_importance_weights_dir, "0.npy"))
        lengths = np.load(Path(dsir.perexample_metadata_dir, "0.npy"))
    eligible = dsir.perexample_metadata_filter(lengths)
    return [float(weight) if ok else None for weight, ok in zip(weights, eligible, strict=True)]
