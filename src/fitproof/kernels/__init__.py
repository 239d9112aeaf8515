"""Compiled loops. Only this package imports Numba, and only when a kernel is first compiled."""
