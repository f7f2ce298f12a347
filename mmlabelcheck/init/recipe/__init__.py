"""A recipe for fine-tuning a base config on a small dataset."""
