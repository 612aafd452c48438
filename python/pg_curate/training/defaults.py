"""The prune rule's defaults, which are also those of curate.prune and curate.keep_probability."""

METHOD = "flatten"
MIN_PROBABILITY = 0.25
