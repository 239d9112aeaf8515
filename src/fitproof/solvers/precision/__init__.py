"""The algorithm for sparse precision matrices."""
