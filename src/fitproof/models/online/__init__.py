"""Models that learn from one batch of rows after another."""
