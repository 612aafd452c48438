"""Loading a Hugging Face causal model or adapter with its tokenizer."""

import json
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils.peft_utils import find_adapter_config_file

from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.tokens.tokenizer import Tokenizer
from pg_curate.training import network
from pg_curate.training.collator import Collator
from pg_curate.training.rows import Row

_NOT_WEIGHTS = ("", ".jinja", ".json", ".md", ".model", ".txt")


def load_model(
    name: str,
    precision: torch.dtype,
    *,
    trains: bool = False,
    from_scratch: bool = False,
    lora_rank: int | None = None,
) -> Any:
    """Load a model or an adapter, or start a model from the config in a file, a folder or a hub.

    Weights that are trained stay in float32, and others take `precision`.
    """
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    path = Path(name)
    if not path.exists() and (path.suffix == ".json" or name.startswith((".", "/"))):
        raise CurateError(f"the model {name} does not exist")
    if not from_scratch and path.is_dir() and (path / "config.json").exists():
        from_scratch = all(file.suffix in _NOT_WEIGHTS for file in path.iterdir())
        if from_scratch:
            note(f"{name} has no weights, so the model starts at random")
    dtype = torch.float32 if trains and not lora_rank else precision
    try:
        if from_scratch or path.is_file():
            if lora_rank:
                raise CurateError("--lora-rank needs a trained model, since it saves no other")
            config = AutoConfig.from_pretrained(name)
            return AutoModelForCausalLM.from_config(config, dtype=dtype)  # type: ignore[no-untyped-call]
        if base := _base_of(name):
            return _load_adapter(name, load_model(base, precision), trains, lora_rank)
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except OSError as error:
        raise CurateError(f"cannot load the model {name}: {error}") from error
    return _add_adapter(model, lora_rank) if lora_rank else model


def _base_of(name: str) -> str | None:
    """Return the model that an adapter adapts, or None if `name` is no adapter."""
    file = None if Path(name).is_file() else find_adapter_config_file(name)
    return json.loads(Path(file).read_bytes())["base_model_name_or_path"] if file else None


def _load_adapter(name: str, base: Any, trains: bool, rank: int | None) -> Any:
    from peft import PeftModel

    model: Any = PeftModel.from_pretrained(base, name, is_trainable=trains)
    if rank and rank != (its_rank := getattr(model.active_peft_config, "r", None)):
        raise CurateError(f"{name} is an adapter of rank {its_rank}; leave --lora-rank out")
    model.name_or_path = name
    return model


def _add_adapter(model: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    if Path(model.name_or_path).exists():
        # The adapter will name its model, and must find it from any folder.
        model.name_or_path = str(Path(model.name_or_path).absolute())
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(each, transformers.Conv1D) for each in model.modules()),
    )
    return get_peft_model(model, config)


def load_tokenizer(name: str) -> Tokenizer:
    """Load a tokenizer, or that of a model's config file, or of an adapter that has none."""
    path = Path(name)
    is_config = path.is_file() and b'"model_type"' in path.read_bytes()[:65536]
    try:
        return Tokenizer(str(path.parent) if is_config else name)
    except CurateError as error:
        with suppress(OSError):
            if base := _base_of(name):
                return load_tokenizer(base)
        raise CurateError(f"{error}; name a tokenizer with --tokenizer") from None


def check_packing(model: Any, tokenizer: Any) -> None:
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
