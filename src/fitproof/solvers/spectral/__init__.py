"""Solvers for terms on a matrix's singular values."""
