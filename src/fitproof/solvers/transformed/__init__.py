"""Specialists for an L1 penalty under a transform."""
