"""What a peer needs that solves a tall lasso from a Gram matrix, but fits no intercept."""

import numpy as np

from benchmarks.workloads import Array


def centred_moments(X: Array, y: Array) -> tuple[Array, Array, Array]:
    """The column means, and X'X and X'y of the centred data, with no copy of X."""
    means = np.ones(len(y)) @ X / len(y)
    return means, X.T @ X - len(y) * np.outer(means, means), (y - y.mean()) @ X
