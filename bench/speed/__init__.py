"""Speed, memory and quality beside other tools. docs/benchmarks.md describes the methods."""
