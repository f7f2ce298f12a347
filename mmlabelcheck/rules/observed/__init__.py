"""Rules about what the real pipeline, model and evaluator were seen to do."""
