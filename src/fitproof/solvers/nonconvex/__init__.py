"""Solvers for programs with a term that is not convex."""
