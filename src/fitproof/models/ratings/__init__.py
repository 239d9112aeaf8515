"""Biases and low-rank factors for sparse ratings."""
