"""One side of alternating least squares on sparse ratings.

A prediction is the product of a user's row and an item's. Ratings are in CSR form, and are taken
four at a time, so that the row that they share is read once.
"""

from copy import copy
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel

SCRATCH_ROWS = 4
Four = tuple[Any, Any, Any, Any]


@helper
def _four(features: Floats, partners: Any, j: int) -> Four:
    """Past the end, the last of the features is the one of zeros."""
    count, none = len(partners), len(features) - 1
    return (
        features[partners[j]],
        features[partners[j + 1] if j + 1 < count else none],
        features[partners[j + 2] if j + 2 < count else none],
        features[partners[j + 3] if j + 3 < count else none],
    )


@helper
def _dots(four: Four, x: Floats) -> Four:
    a, b, c, d = four
    p = q = r = s = 0.0
    for k in range(len(x)):
        p += a[k] * x[k]
        q += b[k] * x[k]
        r += c[k] * x[k]
        s += d[k] * x[k]
    return p, q, r, s


@helper
def _pull(
    partners: Any, values: Floats, features: Floats, x: Floats, pull: Floats, diagonal: Floats
) -> None:
    last = len(partners) - 1
    for j in range(0, len(partners), 4):
        a, b, c, d = four = _four(features, partners, j)
        p, q, r, s = _dots(four, x)
        p, q = values[j] - p, values[min(j + 1, last)] - q
        r, s = values[min(j + 2, last)] - r, values[min(j + 3, last)] - s
        for k in range(len(x)):
            e, f, g, h = a[k], b[k], c[k], d[k]
            pull[k] += p * e + q * f + r * g + s * h
            diagonal[k] += e * e + f * f + g * g + h * h


@helper
def _bend(partners: Any, features: Floats, ridge: Floats, direction: Floats, bent: Floats) -> float:
    """The curvature along a direction. Unless `bent` is empty, it gets the Hessian's product."""
    total = 0.0
    for k in range(len(direction)):
        total += ridge[k] * direction[k] * direction[k]
    for k in range(len(bent)):
        bent[k] = ridge[k] * direction[k]
    for j in range(0, len(partners), 4):
        a, b, c, d = four = _four(features, partners, j)
        p, q, r, s = _dots(four, direction)
        total += p * p + q * q + r * r + s * s
        for k in range(len(bent)):
            bent[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
    return total


@kernel("f8(i4[::1], i4[::1], f8[::1], f8[:, ::1], f8[::1], f8, f8[:, ::1], f8[:, ::1])")
def improve_rows(
    starts: Any,
    partners: Any,
    values: Floats,
    features: Floats,
    ridge: Floats,
    stride: float,
    rows: Floats,
    scratch: Floats,
) -> float:
    """Move each row x towards the least ½ Σ (value - feature·x)² + ½ Σ ridge·x².

    An entry with no ridge is held. The other side moves next, so two steps of conjugate gradients
    will do. Any `stride` below 2 descends. Gives the fall at a stride of 1.
    """
    pull, inverse, direction, bent, fall = scratch[0], scratch[1], scratch[2], scratch[3], 0.0
    for row in range(len(rows)):
        x, own = rows[row], partners[starts[row] : starts[row + 1]]
        for k in range(len(x)):
            pull[k], inverse[k] = -ridge[k] * x[k], ridge[k]
        _pull(own, values[starts[row] : starts[row + 1]], features, x, pull, inverse)
        size = 0.0
        for k in range(len(x)):
            inverse[k] = 1 / inverse[k] if ridge[k] > 0 else 0.0
            direction[k] = pull[k] * inverse[k]
            size += pull[k] * direction[k]
        bend = _bend(own, features, ridge, direction, bent)
        if not (bend > 0 and size > 0):
            continue
        # A row with no ratings is solved outright.
        length, share, left = size / bend, stride if len(own) else 1.0, 0.0
        for k in range(len(x)):
            x[k] += share * length * direction[k]
            pull[k] -= length * bent[k]
            left += pull[k] * pull[k] * inverse[k]
        for k in range(len(x)):
            direction[k] = pull[k] * inverse[k] + left / size * direction[k]
        bend = _bend(own, features, ridge, direction, bent[:0])
        second = left / bend if bend > 0 else 0.0
        for k in range(len(x)):
            x[k] += share * second * direction[k]
        fall += 0.5 * (length * size + second * left)
    return fall


@kernel("void(i4[::1], i4[::1], f8[:, ::1], f8[:, ::1], f8[::1])")
def predict_rows(starts: Any, partners: Any, features: Floats, rows: Floats, out: Floats) -> None:
    """Write feature·x for each rating."""
    for row in range(len(rows)):
        own, found = partners[starts[row] : starts[row + 1]], out[starts[row] : starts[row + 1]]
        for j in range(0, len(own), 4):
            dots = _dots(_four(features, own, j), rows[row])
            for i in range(min(4, len(own) - j)):
                found[j + i] = dots[i]


def products_of_few(ratings: Any, features: Floats, rows: Floats) -> Floats:
    """As `predict_rows`, for a CSR matrix, with nothing to compile."""
    own = rows[: ratings.shape[0]].repeat(np.diff(ratings.indptr), axis=0)
    return _row_dots(own, features.take(ratings.indices, axis=0))


def improve_few(
    ratings: Any, values: Floats, features: Floats, ridge: Floats, stride: float, rows: Floats
) -> float:
    """As `improve_rows`, for all the rows of a CSR matrix at once, with nothing to compile."""
    weighted, counts = copy(ratings), np.diff(ratings.indptr)
    partners, features = features.take(ratings.indices, axis=0), features[:-1]

    def products(of: Floats) -> Floats:
        return _row_dots(of.repeat(counts, axis=0), partners)

    def sums(weights: Floats, of: Floats) -> Floats:
        weighted.data = weights
        return np.asarray(weighted @ of)

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.asarray(above / np.where(below > 0, below, np.inf))

    inverse = ratio(np.sign(ridge), ridge + sums(np.ones(len(values)), features * features))
    pull = sums(values - products(rows), features) - ridge * rows
    direction, last, fall = np.zeros(rows.shape), np.zeros(len(rows)), 0.0
    for _ in range(2):
        size = _row_dots(pull, scaled := pull * inverse)
        direction, last = scaled + ratio(size, last)[:, None] * direction, size
        bent = sums(products(direction), features) + ridge * direction
        length = ratio(size, _row_dots(direction, bent))
        rows += (np.where(counts, stride, 1.0) * length)[:, None] * direction
        pull -= length[:, None] * bent
        fall += 0.5 * float(length.dot(size))
    return fall


def _row_dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", a, b))
