"""Turn a trainer's config into a Setup."""
