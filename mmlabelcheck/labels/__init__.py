"""What stored labels become in training, and what would repair them. Nothing here opens a file."""
