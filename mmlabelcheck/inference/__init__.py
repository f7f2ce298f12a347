"""What the labels mean, and what would repair them. All is data here; the rules add the words."""
