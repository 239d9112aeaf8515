"""Rows in groups: absorbed effects, random effects and smooths, as blocks under a ridge."""
