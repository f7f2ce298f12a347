"""Rules about which files exist and can be read."""
