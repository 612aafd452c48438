"""How much memory a backend has used."""

import re
from pathlib import Path

import pytest


def peak_megabytes(db):
    status = Path(f"/proc/{db.info.backend_pid}/status")
    if not status.exists():
        pytest.skip("peak memory is read from /proc")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
