"""The work of `kernels/ratings.py` for a whole CSR matrix at once, with nothing to compile."""

from copy import copy
from typing import Any

import numpy as np

from fitproof.arrays import Floats


def products_of_few(ratings: Any, features: Floats, rows: Floats) -> Floats:
    """As `predict_rows`."""
    own = rows[: ratings.shape[0]].repeat(np.diff(ratings.indptr), axis=0)
    return _row_dots(own, features.take(ratings.indices, axis=0))


def pulls_of_few(
    ratings: Any, values: Floats, features: Floats, rows: Floats
) -> tuple[Floats, Floats]:
    """As `pull_rows`."""
    residuals = values - products_of_few(ratings, features, rows)
    squares = _sums(ratings, np.ones(len(values)), features * features)
    return _sums(ratings, residuals, features), squares


def improve_few(
    ratings: Any, values: Floats, features: Floats, ridge: Floats, stride: float, rows: Floats
) -> float:
    """As `improve_rows`."""
    counts = np.diff(ratings.indptr)

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.asarray(above / np.where(below > 0, below, np.inf))

    pull, squares = pulls_of_few(ratings, values, features, rows)
    pull, inverse = pull - ridge * rows, ratio(np.sign(ridge), ridge + squares)
    direction, last, fall = np.zeros(rows.shape), np.zeros(len(rows)), 0.0
    for _ in range(2):
        size = _row_dots(pull, scaled := pull * inverse)
        direction, last = scaled + ratio(size, last)[:, None] * direction, size
        bent = _sums(ratings, products_of_few(ratings, features, direction), features)
        bent += ridge * direction
        length = ratio(size, _row_dots(direction, bent))
        rows += (np.where(counts, stride, 1.0) * length)[:, None] * direction
        pull -= length[:, None] * bent
        fall += 0.5 * float(length.dot(size))
    return fall


def _sums(ratings: Any, weights: Floats, features: Floats) -> Floats:
    weighted = copy(ratings)
    weighted.data = weights
    return np.asarray(weighted @ features[:-1])


def _row_dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", a, b))
