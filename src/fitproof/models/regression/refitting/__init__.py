"""The steps that make a fit, and their repetition on some of its rows."""
