"""Functions of predictions, of a row or of a spectrum. None of them sees the data."""
