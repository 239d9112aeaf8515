"""A sum of several losses as one loss on all their rows."""

import copy
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.operators.convert import as_matrix
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic, Poisson, SquaredError


def stack_losses(losses: Sequence[tuple[float, Loss]]) -> list[tuple[float, Loss]]:
    """Stack the rows of smooth losses of one kind, so that the fastest solvers apply."""
    kinds = ((type(loss), loss.matrix.shape[1], loss.matrix.is_explicit) for _, loss in losses)
    if len(losses) < 2 or len(set(kinds)) > 1:
        return list(losses)
    first = losses[0][1]
    if type(first) not in (SquaredError, Logistic, Poisson) or not first.matrix.is_explicit:
        return list(losses)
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
    return [(1.0, stacked)]


def _filled(values: Floats | None, loss: Loss, default: float) -> Floats:
    return np.full(len(loss.y), default) if values is None else values
