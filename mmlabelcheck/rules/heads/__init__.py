"""Rules about the model's class counts and losses."""
