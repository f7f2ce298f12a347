"""Masks: images whose values are labels."""
