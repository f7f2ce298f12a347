"""Rules about the way that MMEngine reads a config."""
