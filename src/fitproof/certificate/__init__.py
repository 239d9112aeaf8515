"""Judges an answer, and gives it its verdict. Imports no solver."""
