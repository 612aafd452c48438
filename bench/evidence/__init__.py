"""Experiments that train small models on what pg_curate selects and routes."""
