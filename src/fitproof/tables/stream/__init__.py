"""A table in pieces."""
