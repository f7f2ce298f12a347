"""Show a Report as text, as HTML and in pictures."""
