"""Algorithms, one a file. A solver proposes points; it never judges them."""
