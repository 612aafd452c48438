"""Benchmarks and experiments. Run them from the repository root as python -m bench.NAME."""

import sys
from pathlib import Path

# make leaves pg_curate.so in the root, where Python would take it for the package.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))
