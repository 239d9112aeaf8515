"""Compiled loops. Only this package imports Numba, and only when a solver first needs it."""
