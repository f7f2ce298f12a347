"""What the text of an MMEngine config says."""
