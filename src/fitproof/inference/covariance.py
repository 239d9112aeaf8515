"""Covariance matrices, each held as a root B with BBᵀ the covariance.

A root keeps twice the digits of the matrix itself, which matters when predictors are far from zero.
"""

import math
from typing import NamedTuple

import numpy as np

from fitproof.arrays import Floats, Indices, norm
from fitproof.errors import InputError
from fitproof.operators.triangular import whole_root


class Root(NamedTuple):
    """The covariance shared·sharedᵀ + diag(own²).

    A factor's levels are independent but for what they share through the other coefficients. So
    with many levels `shared` stays narrow, and each level has an error of its `own` beside it.
    """

    shared: Floats
    own: Floats | None = None

    def whole(self) -> Floats:
        """One matrix B, with BBᵀ the covariance. The levels' own columns come first."""
        return whole_root(self.shared, self.own)

    def columns(self, with_levels: bool) -> Floats:
        return self.whole() if with_levels else self.shared

    def around(self, meat: Floats) -> "Root":
        """The sandwich, given a root of the scores' spread along some `columns`.

        Along the shared ones alone it is exact for all but the levels, which get no error.
        """
        if self.own is None or len(meat) > self.shared.shape[1]:
            return Root(self.whole() @ meat)
        return Root(self.shared @ meat, np.where(self.own > 0, np.nan, 0))

    def rows(self, rows: Indices) -> "Root":
        return Root(self.shared[rows], None if self.own is None else self.own[rows])

    def lengths(self) -> Floats:
        found = lengths(self.shared)
        return found if self.own is None else np.asarray(np.hypot(found, self.own))

    def length_of(self, gradient: Floats) -> float:
        """The standard error of gradient·parameters."""
        own = 0.0 if self.own is None else norm(gradient * self.own)
        return math.hypot(norm(gradient @ self.shared), own)

    def scaled(self, factor: float) -> "Root":
        return Root(self.shared * factor, None if self.own is None else self.own * factor)


def lengths(root: Floats) -> Floats:
    """The standard errors: the length of each row of the root."""
    with np.errstate(all="ignore"):
        # In one order whatever the layout, so that a loaded model has the same bits.
        found = np.sqrt(np.square(root, order="C").sum(axis=-1))
    if ((found > 1e-140) & (found < np.inf)).all():
        return np.asarray(found)
    return np.asarray(np.hypot.reduce(root, axis=-1, initial=0.0))  # Slow, but it has no squares.


def triangle_of(columns: Floats) -> Floats:
    """The upper triangle R with RᵀR = columnsᵀ·columns."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def inflation(kind: str, leverage: Floats) -> Floats:
    """The factor on each score: 1/√(1 - h) for HC2, 1/(1 - h) for HC3, and otherwise 1.

    A row of leverage 1 is fitted exactly, so its score is only rounding and counts for nothing.
    """
    if kind not in ("HC2", "HC3"):
        return np.ones(len(leverage))
    slack = np.where(leverage < 1 - 1e-10, 1 - leverage, np.inf)
    return np.asarray(slack ** (-0.5 if kind == "HC2" else -1.0))


def small_sample_factor(kind: str, n: float, k: int, clusters: int | None, has_t: bool) -> float:
    """n/(n - k) for HC1. For G clusters G/(G - 1), and (n - 1)/(n - k) too for t tests."""
    if clusters is None:
        return n / (n - k) if kind == "HC1" else 1.0
    if clusters < 2:
        raise InputError("Clustered errors need at least two clusters, but there is only one.")
    return clusters / (clusters - 1) * ((n - 1) / (n - k) if has_t else 1)


def clustered(sums: Floats, typical: float) -> Floats:
    """A square root of Σ ssᵀ, for each cluster's sum s of scores whose usual size is `typical`."""
    # Scores sum to zero, over all rows and within a cluster that has its own coefficient. What is
    # left in those directions is rounding, which a joint test would take for great precision.
    least, root = 1e-8 * typical, np.zeros((sums.shape[1],) * 2)
    live = np.flatnonzero(lengths(sums.T) >= least)
    _, sizes, directions = np.linalg.svd(triangle_of(sums[:, live]), full_matrices=False)
    sizes[sizes < least] = 0
    sizes[len(sums) - 1 :] = 0
    root[live, : len(sizes)] = directions.T * sizes
    return root
