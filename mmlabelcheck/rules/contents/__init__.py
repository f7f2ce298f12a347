"""Labels that are in range and still wrong."""
