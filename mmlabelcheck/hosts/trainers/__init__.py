"""Adapters for the trainers that are not built on MMEngine."""
