"""Show a Report."""
