"""Read the text of configs and lists, with line numbers."""
