"""What the formats share: storage, limits, text, and the folder of an export."""
