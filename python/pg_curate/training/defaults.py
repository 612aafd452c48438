"""The prune rule's defaults."""

# These two are also those of curate.prune and curate.keep_probability.
METHOD = "flatten"
MIN_PROBABILITY = 0.25

FOUND_FACTS_METHOD = "head"
"""For the facts that curate.find_facts finds in prose."""
