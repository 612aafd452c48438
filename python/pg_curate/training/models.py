"""Loading a Hugging Face causal model with its tokenizer."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase

from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.training.batch import DEFAULT_MAX_LENGTH, Collator
from pg_curate.training.dataset import Row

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


def load_tokenizer(name: str, model: Any) -> PreTrainedTokenizerBase:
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
    size = len(model.get_input_embeddings().weight)
    if len(tokenizer) > size:
        raise CurateError(f"the tokenizer has {len(tokenizer)} tokens, but the model only {size}")
    return tokenizer


def sequence_length(model: Any, wanted: int | None) -> int:
    """Return `wanted`, or a default, within the model's context."""
    config = model.config.get_text_config()
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    context = next((limit for limit in limits if limit and limit > 0), None)
    if wanted and context and wanted > context:
        raise CurateError(f"the model takes {context} tokens at a time, not {wanted}")
    return wanted or min(context or DEFAULT_MAX_LENGTH, DEFAULT_MAX_LENGTH)


def check_packing(model: Any, tokenizer: PreTrainedTokenizerBase) -> None:
    """Refuse a model in which a packed row sees the one before it, as in any recurrent model."""
    batch = Collator(tokenizer, 64, pack=True)([Row(key, "a b", b"") for key in (1, 2)])
    batch = batch.to(model.device)
    embedded: list[torch.Tensor] = []

    def watch(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    was_training = model.training
    with model.get_input_embeddings().register_forward_hook(watch), torch.enable_grad():
        second = batch.token_losses(model.eval())[batch.owners == 1].sum()
    model.train(was_training)
    # A gradient shows any leak, however faint, where a changed loss could be mere rounding.
    if torch.autograd.grad(second, embedded[0])[0][batch.owners == 0].any():
        raise CurateError(f"{type(model).__name__} cannot keep packed rows apart; do not pack")


def has_idle_parameters(model: Any) -> bool:
    """Tell whether a text can leave parameters unused, such as experts or a vision tower."""
    model(torch.zeros(1, 2, dtype=torch.long, device=model.device)).logits.sum().backward()
    idle = any(each.requires_grad and each.grad is None for each in model.parameters())
    model.zero_grad()
    return idle


def uses_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16(device))
