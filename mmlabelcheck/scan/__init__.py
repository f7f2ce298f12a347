"""Read label files into a Census."""
