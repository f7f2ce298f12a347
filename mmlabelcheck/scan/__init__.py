"""Read many files at once, with a cache and threads."""
