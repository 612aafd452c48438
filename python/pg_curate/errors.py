"""The package's own error, and how any failure reads on one line."""

_EXTRAS = {
    "tokenizers": "tokens",
    "huggingface_hub": "hub",
    **dict.fromkeys(("resiliparse", "trafilatura"), "pages"),
    **dict.fromkeys(("accelerate", "peft", "torch", "transformers"), "training"),
}


class CurateError(Exception):
    """A failure that the user can mend. Its message names the cause."""


def describe(error: BaseException) -> str:
    """Return one line that says what went wrong."""
    # psycopg's errors are known by their shape, since training on a GPU may do without it.
    if (server := getattr(error, "diag", None)) and server.message_primary:
        advice = filter(None, (server.message_detail, server.message_hint))
        text = ". ".join([server.message_primary, *(part.rstrip(".") for part in advice)])
    elif isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        text = f"this command needs {error.name}: pip install 'pg_curate[{_EXTRAS[error.name]}]'"
    else:
        text = str(error) or type(error).__name__
    return " ".join(line.strip() for line in text.splitlines())
