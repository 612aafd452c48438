"""From a relation into files."""
