"""The package's own error, and how any failure reads on one line."""

import psycopg

_EXTRAS = {"tokenizers": "tokens"} | dict.fromkeys(
    ("accelerate", "torch", "transformers"), "training"
)


class CurateError(Exception):
    """A failure that the user can mend. Its message names the cause."""


def describe(error: BaseException) -> str:
    """Return one line that says what went wrong."""
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        advice = filter(None, (error.diag.message_detail, error.diag.message_hint))
        text = ". ".join([error.diag.message_primary, *(part.rstrip(".") for part in advice)])
    elif isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        text = f"this command needs {error.name}: pip install 'pg_curate[{_EXTRAS[error.name]}]'"
    else:
        text = str(error) or type(error).__name__
    return " ".join(line.strip() for line in text.splitlines())
