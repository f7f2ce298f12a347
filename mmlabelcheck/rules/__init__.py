"""Pure functions from evidence to findings. registry.py lists them, and engine.py runs them."""
