"""Phase retrieval: a signal from the magnitudes of its measurements."""
