"""A selection as one HTML page."""
