"""Finished results, kept so that an interrupted experiment goes on where it stopped."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from bench.common import ROOT

FOLDER = ROOT / "build" / "evidence"

T = TypeVar("T")


def path_for(name: str, inputs: object) -> Path:
    """Name a result after its inputs, so that other data or settings never find it."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    return FOLDER / f"{name}-{digest[:16]}"


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Let a file appear only once it is complete."""
    partial = path.with_suffix(".partial")
    write(partial)
    partial.replace(path)


def cached(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function whose arguments and result are JSON, unless the result is on disk."""
    path = path_for(function.__name__, arguments).with_suffix(".json")
    if not path.exists():
        write_whole(path, lambda partial: partial.write_text(json.dumps(function(*arguments))))
    return json.loads(path.read_text())
