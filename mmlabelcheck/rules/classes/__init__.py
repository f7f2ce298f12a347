"""Rules about class names."""
