"""Distributions fitted to a sample by maximum likelihood."""
