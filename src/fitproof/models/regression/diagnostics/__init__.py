"""Checks and tests of a fitted regression, as numbers."""
