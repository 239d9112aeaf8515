"""A design with blocks of columns for the levels of groupings, and its Newton systems."""
