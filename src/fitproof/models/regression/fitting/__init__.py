"""From a family and a sample to coefficients and their errors."""
