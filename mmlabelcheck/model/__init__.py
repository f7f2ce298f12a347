"""The plain data that one step of a check hands to the next."""
