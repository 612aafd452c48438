"""Does pruning by loss let a small model memorise more facts? See docs/results.md."""
