"""The command `load-classifier`."""
