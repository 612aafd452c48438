"""What the command says while it works. All of it goes to standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """Show on a terminal what the server is doing, and for how long it has been."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(1):
            line.refresh()

    with tqdm(desc=label, bar_format="{desc} [{elapsed}]", leave=False, disable=None) as line:
        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()


def counted(number: int, noun: str) -> str:
    """Return, for instance, "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
