"""The datasets and pipelines of a config, as sources."""
