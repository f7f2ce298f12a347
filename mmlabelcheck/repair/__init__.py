"""Verify fixes, write configs, and convert labels."""
