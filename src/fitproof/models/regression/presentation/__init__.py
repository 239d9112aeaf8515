"""A fitted regression in words, tables and plots."""
