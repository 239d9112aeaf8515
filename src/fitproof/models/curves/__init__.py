"""Curves that are not linear in their parameters, fitted with no starting values."""
