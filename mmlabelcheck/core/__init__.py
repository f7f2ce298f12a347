"""The plain data that crosses layers, and the wording of numbers and lists."""
