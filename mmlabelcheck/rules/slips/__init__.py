"""Mistakes of the people who label, which show without a model."""
