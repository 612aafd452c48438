"""The folder that `pg-curate train` saves to and resumes from.

It holds training.json, the checkpoint-STEP folder that this file names, and in the end the model.
Replacing training.json is what makes a checkpoint count, so a kill at any moment is safe.
"""

import json
import os
import shutil
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch

from pg_curate.errors import CurateError
from pg_curate.training.atomic import replacing

FORMAT = 1
_STATE = "training.json"
_OPTIMIZER = "optimizer.pt"


@dataclass
class State:
    """How far a job has come. Everything random follows from the seed and these."""

    settings: dict[str, Any]
    first_step: int
    """What the job adds to its steps in the losses, if their run had earlier ones."""
    drawn: list[int]
    """For each rank, its place in its stream of rows."""
    step: int = 0
    """Updates of the model so far."""
    until: list[int | None] | None = None
    """For each rank, the place at which the rows that the last round scored end, if they do."""
    pruned: bool = True
    """Whether the last round had losses to prune by."""
    tokens: int = 0
    """Read so far, by all ranks."""
    finished: bool = True
    """False from a save until the final model is scored and stored."""
    chats: bool = False
    """Whether it trained on chats, so that a probe should ask in one."""


class Checkpoints:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def path(self, state: State) -> Path:
        return self.folder / f"checkpoint-{state.step}"

    def read(self) -> State | None:
        """Return where the folder's job stopped, or None if it has none."""
        file = self.folder / _STATE
        if not file.exists():
            return None
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] != FORMAT:
                raise CurateError(f"{file} has format {stored['format']}; upgrade pg_curate")
            known = stored.keys() & {field.name for field in fields(State)}
            return State(**{name: stored[name] for name in known})
        except (KeyError, TypeError, ValueError) as error:
            raise CurateError(f"{file} is damaged: {error}") from error

    def require_unused(self) -> None:
        names = "config.json", "adapter_config.json", "checkpoint-*"
        if any(any(self.folder.glob(name)) for name in names):
            raise CurateError(f"{self.folder} holds another model; choose another --save")

    def require_same(self, stored: dict[str, Any], settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            if (old := stored.get(name, value)) != value:
                raise CurateError(
                    f"{self.folder} holds a job with {name.replace('_', '-')} {old}, not {value}; "
                    "resume it with the same options, or choose another --save"
                )

    def load_optimizer(self, state: State, optimizer: torch.optim.Optimizer) -> None:
        saved = torch.load(self.path(state) / _OPTIMIZER, map_location="cpu", weights_only=True)
        optimizer.load_state_dict(saved)

    def commit(self, state: State) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / _STATE) as file:
            file.write(json.dumps({"format": FORMAT, **asdict(state)}, indent=2).encode())

    def save(self, state: State, optimizer: torch.optim.Optimizer, *parts: Any) -> None:
        """Save the optimizer and `parts` (the model and tokenizer) in place of the last ones."""
        path = self.path(state)
        shutil.rmtree(path, ignore_errors=True)
        for part in parts:
            part.save_pretrained(path)
        torch.save(optimizer.state_dict(), path / _OPTIMIZER)
        for file in filter(Path.is_file, path.rglob("*")):
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        self.commit(state)
        for old in self.folder.glob("checkpoint-*"):
            if old != path and old.name.removeprefix("checkpoint-").isdigit():
                shutil.rmtree(old)
