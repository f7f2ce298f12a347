"""The images that the labels belong to."""
