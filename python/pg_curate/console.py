"""What the command says while it works. All of it goes to standard error."""

import sys
from typing import Any

from tqdm import tqdm


def note(message: str) -> None:
    """Print a line without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def progress(label: str, total: int | None = None, unit: str = "rows") -> Any:
    """Return a tqdm bar that shows only on a terminal."""
    return tqdm(
        desc=label, total=total, unit=f" {unit}", unit_scale=True, leave=False, disable=None
    )


def counted(number: int, noun: str) -> str:
    """Return, for instance, "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
