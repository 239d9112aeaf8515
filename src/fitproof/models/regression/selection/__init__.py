"""The choice of a model's terms."""
