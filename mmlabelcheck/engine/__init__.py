"""One check from start to end: what to read, the worker that does it, and the ranks."""
