"""One module for each file format: it recognises, reads and writes that format."""
