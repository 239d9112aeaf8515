"""A table written out again, with results."""
