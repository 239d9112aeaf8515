"""Denoising of a signal or an image, with the strength set by its own noise."""
