"""Gaussian graphical models: precision matrices, and the networks that they describe."""
