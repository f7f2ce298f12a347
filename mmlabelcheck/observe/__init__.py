"""Run the real pipeline, model and evaluator, apart from the job, and record what they do."""
