"""`convert`: write repaired labels to a new place."""
