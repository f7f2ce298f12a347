"""The commands as functions. Only ``check`` is public."""
