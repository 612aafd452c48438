"""Does a small model learn more facts with focus? See docs/results.md."""
