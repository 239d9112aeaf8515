"""Regression on tables that are read in pieces."""
