"""Run a trained model over the real datasets."""
