"""Run the real pipeline, model and evaluator, and record what they do."""
