"""Whose code a class is, and what it takes."""
