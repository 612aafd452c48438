"""What a model's files say of its tokenizer, read from a folder or the hub, and written again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pg_curate.errors import CurateError

_LISTS = ("additional_special_tokens", "extra_special_tokens")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class Definition:
    name: str
    file: bytes
    """As tokenizer.json has it."""
    settings: dict[str, Any]
    """As tokenizer_config.json has them, with what other files add, such as the chat template."""
    model_ids: dict[str, Any]
    """The ids that config.json gives for "bos_token" and "eos_token"."""

    def named_tokens(self) -> dict[str, str]:
        """Return the special tokens that have a role, such as "eos_token"."""
        roles = {key: _content(v) for key, v in self.settings.items() if key.endswith("_token")}
        return {role: token for role, token in roles.items() if token}

    def special_tokens(self) -> list[str]:
        lists = [self.settings.get(key) or [] for key in _LISTS]
        listed = [v for each in lists for v in (each.values() if isinstance(each, dict) else each)]
        return [*self.named_tokens().values(), *filter(None, map(_content, listed))]

    def added_tokens(self) -> list[dict[str, Any]]:
        """Return the arguments of an AddedToken for each that the settings add, in order of id."""
        added = self.settings.get("added_tokens_decoder") or {}
        return [
            {key: added[number][key] for key in ("content", *_FLAGS) if key in added[number]}
            for number in sorted(added, key=int)
        ]

    def save(self, folder: Path, named: dict[str, str]) -> None:
        # Transformers rebuilds a tokenizer of any other class, and may drop steps of the file.
        settings = self.settings | named | {"tokenizer_class": "PreTrainedTokenizerFast"}
        settings.pop("auto_map", None)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tokenizer.json").write_bytes(self.file)
        (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
        # One that an earlier model left would take precedence.
        (folder / "chat_template.jinja").unlink(missing_ok=True)


def read(name: str) -> Definition:
    """Read a name on the hub, a model's folder, or a file in such a folder."""
    files = _Files(name)
    own = files.named if files.named and files.named.name != "config.json" else None
    file = own or files.find("tokenizer.json")
    settings = files.object("special_tokens_map.json") | {
        key: value for key, value in files.object("tokenizer_config.json").items() if value
    }
    if "added_tokens_decoder" not in settings:
        added = files.object("added_tokens.json")
        settings["added_tokens_decoder"] = {str(n): {"content": t} for t, n in added.items()}
    if template := files.find("chat_template.jinja"):
        settings["chat_template"] = template.read_text(encoding="utf-8-sig")
    model = files.object("config.json")
    ids = {role: model.get(f"{role}_id") for role in ("bos_token", "eos_token")}
    if file:
        return Definition(name, file.read_bytes(), settings, ids)
    vocabulary, merges = files.object("vocab.json"), files.find("merges.txt")
    kind = settings.get("tokenizer_class") or model.get("model_type", "gpt2")
    if vocabulary and merges and kind.lower().startswith("gpt2"):
        settings = dict.fromkeys(("bos_token", "eos_token"), "<|endoftext|>") | settings
        return Definition(name, _gpt2(vocabulary, merges, settings), settings, ids)
    if vocabulary or files.find("tokenizer.model") or files.find("vocab.txt"):
        return _converted(name, files)
    raise CurateError(
        f"{name} has no tokenizer.json; save_pretrained writes one, "
        "and --tokenizer names a folder that has it"
    )


def from_transformers(tokenizer: Any) -> Definition:
    name = str(tokenizer.name_or_path or type(tokenizer).__name__)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise CurateError(f"the tokenizer {name} is not one of the library tokenizers")
    settings: dict[str, Any] = dict(tokenizer.special_tokens_map)
    settings["model_max_length"] = float(tokenizer.model_max_length)
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = [{"name": key, "template": value} for key, value in template.items()]
    settings["chat_template"] = template
    return Definition(name, tokenizer.backend_tokenizer.to_str().encode(), settings, {})


def _converted(name: str, files: "_Files") -> Definition:
    """Only Transformers knows the steps that other kinds of vocabulary leave unsaid."""
    try:
        from transformers import AutoTokenizer

        return from_transformers(AutoTokenizer.from_pretrained(files.folder or name))
    except (ImportError, OSError, ValueError) as error:
        raise CurateError(
            f"{name} has no tokenizer.json, and Transformers did not make one ({error}); "
            "save_pretrained writes it"
        ) from None


def _gpt2(vocabulary: dict[str, int], merges: Path, settings: dict[str, Any]) -> bytes:
    space = bool(settings.get("add_prefix_space"))
    step = {"type": "ByteLevel", "add_prefix_space": space, "trim_offsets": False}
    lines = merges.read_text(encoding="utf-8-sig").splitlines()
    pairs = [line for line in map(str.strip, lines) if line and not line.startswith("#version")]
    if not lines:
        raise CurateError(f"{merges} is empty")
    model = {"type": "BPE", "vocab": vocabulary, "merges": pairs}
    parts = {"added_tokens": [], "pre_tokenizer": step, "decoder": step, "model": model}
    return json.dumps({"version": "1.0"} | parts).encode()


def _content(token: Any) -> str | None:
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None


class _Files:
    def __init__(self, name: str) -> None:
        self._name = name
        path = Path(name).expanduser()
        self.named = path if path.is_file() else None
        self.folder = path.parent if self.named else path if path.is_dir() else None

    def find(self, file: str) -> Path | None:
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self._name, file))
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.EntryNotFoundError, OSError, ValueError) as error:
            # Offline, the hub's cache has only the files that the model has.
            if file != "tokenizer.json" and isinstance(error, errors.LocalEntryNotFoundError):
                return None
            raise CurateError(
                f'"{self._name}" is no file or folder, and the hub gave no {file} for it: '
                f"{str(error).partition(chr(10))[0]}"
            ) from None

    def object(self, file: str) -> dict[str, Any]:
        path = self.find(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise CurateError(f"{path} is not a JSON object: {error}") from None
