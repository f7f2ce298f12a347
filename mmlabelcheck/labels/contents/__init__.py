"""Whether labels fit the pixels of their images, and whether images repeat."""
