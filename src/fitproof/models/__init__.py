"""Named models: each builds a problem for the engine and returns a result that explains itself."""
