"""Run the real pipelines, model and metrics on a few samples, and record what they do."""
