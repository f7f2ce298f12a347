"""`fix`: write a config that inherits from the faulty one, and repairs it."""
