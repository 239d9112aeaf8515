"""A sum of several losses as one loss on all their rows."""

import copy
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.terms.loss import Loss


def stack_losses(losses: Sequence[tuple[float, Loss]]) -> Loss:
    """Stack the rows of weighted losses of one kind. They share the intercept."""
    first = losses[0][1]
    for _, loss in losses:
        if type(loss) is not type(first) or not loss.is_rowwise:
            raise InputError(f"No solver takes {first!r} + {loss!r}. Use one kind of loss.")
        if np.prod(loss.shape) != np.prod(first.shape):
            raise InputError(
                f"The losses disagree on the unknown's shape: {first.shape} and {loss.shape}."
            )
    matrices = [loss.matrix for _, loss in losses]
    if any(matrix.is_sparse for matrix in matrices):
        X = sparse.vstack([matrix.compressed() for matrix in matrices])
    else:
        X = np.vstack([matrix.dense() for matrix in matrices])
    stacked = copy.copy(first)
    stacked.matrix = as_matrix(X)
    stacked.y = np.concatenate([loss.y for _, loss in losses])
    stacked.weights = np.concatenate([w * _filled(loss.weights, loss, 1.0) for w, loss in losses])
    stacked.offset = np.concatenate([_filled(loss.offset, loss, 0.0) for _, loss in losses])
    return stacked


def _filled(values: Floats | None, loss: Loss, default: float) -> Floats:
    return np.full(len(loss.y), default) if values is None else values
