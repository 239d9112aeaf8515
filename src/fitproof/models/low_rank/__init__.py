"""Robust PCA, matrix completion, and the background of a video."""
