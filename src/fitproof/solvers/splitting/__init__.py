"""Primal-dual splitting: the fallback for any convex program, from products alone."""
