"""How masks store their classes, as far as the counts of their values show it."""
