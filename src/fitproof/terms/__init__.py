"""Losses, penalties and constraints: what a user writes, and the functions behind it."""
