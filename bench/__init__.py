"""Benchmarks and experiments. Run them from the repository root as python -m bench.NAME."""
