"""Loading a Hugging Face causal model with its tokenizer."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase

from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.training import network
from pg_curate.training.batch import Collator
from pg_curate.training.rows import Row

_NOT_WEIGHTS = ("", ".jinja", ".json", ".md", ".model", ".txt")


def load_model(name: str, *, from_scratch: bool, dtype: torch.dtype = torch.float32) -> Any:
    """Load a pretrained model, or start one from the config in a file, a folder or a hub."""
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    path = Path(name)
    if not path.exists() and (path.suffix == ".json" or name.startswith((".", "/"))):
        raise CurateError(f"the model {name} does not exist")
    if not from_scratch and path.is_dir() and (path / "config.json").exists():
        from_scratch = all(file.suffix in _NOT_WEIGHTS for file in path.iterdir())
        if from_scratch:
            note(f"{name} has no weights, so the model starts at random")
    try:
        if from_scratch or path.is_file():
            config = AutoConfig.from_pretrained(name)
            return AutoModelForCausalLM.from_config(config, dtype=dtype)  # type: ignore[no-untyped-call]
        return AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except OSError as error:
        raise CurateError(f"cannot load the model {name}: {error}") from error


def load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    path = Path(name)
    advice = f"found no tokenizer in {name}; name one with --tokenizer"
    try:
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            path.parent if path.is_file() else name
        )
    except (OSError, ValueError) as error:
        raise CurateError(f"{advice} ({error})") from error
    # Given only a config, Transformers makes a tokenizer that turns every text into nothing.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise CurateError(advice)
    return tokenizer


def check_packing(model: Any, tokenizer: PreTrainedTokenizerBase) -> None:
    """Refuse a model in which a packed row sees the one before it, as in any recurrent model."""
    rows = [Row(key, "a b", b"") for key in range(4)]
    # Two sequences of two rows each, since some attention keeps rows apart only in a batch of one.
    length = 2 * len(Collator(tokenizer).encode(rows)[0].tokens)
    batch = Collator(tokenizer, length, pack=True)(rows).to(model.device)
    embedded: list[torch.Tensor] = []

    def watch(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    watching = model.get_input_embeddings().register_forward_hook(watch)
    with watching, network.evaluating(model), torch.enable_grad():
        last = batch.token_losses(model)[batch.owners == 3].sum()
    # A gradient shows any leak, however faint, where a changed loss could be mere rounding.
    gradient = torch.autograd.grad(last, embedded[-1])[0].reshape(*batch.owners.shape, -1)
    if gradient[batch.owners < 3].any():
        raise CurateError(f"{type(model).__name__} cannot keep packed rows apart; do not pack")


def has_idle_parameters(model: Any) -> bool:
    """Tell whether a text can leave parameters unused, such as experts or a vision tower."""
    model(torch.zeros(1, 2, dtype=torch.long, device=model.device)).logits.sum().backward()
    idle = any(each.requires_grad and each.grad is None for each in model.parameters())
    model.zero_grad()
    return idle


def precision_on(device: torch.device, wanted: str | None) -> torch.dtype:
    """Return the type to compute in: by default bf16 on a GPU that has it, and else float32."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    if wanted == "bf16" and device.type == "cuda" and not native:
        raise CurateError(f"{torch.cuda.get_device_name(device)} has no bf16; use float32")
    return torch.bfloat16 if wanted == "bf16" or (native and not wanted) else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == torch.bfloat16)
