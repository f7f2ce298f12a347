"""Rules about the annotations of detection datasets."""
