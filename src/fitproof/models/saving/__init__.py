"""Saved models: the file, and the kinds of value in it."""
