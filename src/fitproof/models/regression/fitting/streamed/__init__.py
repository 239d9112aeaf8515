"""The same estimate, from a table that is read in pieces."""
