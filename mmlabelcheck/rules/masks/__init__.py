"""Rules about segmentation masks."""
