"""Judges an answer. Imports no solver."""
