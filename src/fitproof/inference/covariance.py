"""Covariance matrices, each held as a root B with BBᵀ the covariance.

A root keeps twice the digits of the matrix itself, which matters when predictors are far from zero.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, every, norm
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.ties import Cells, Ties
from fitproof.operators.levels import (
    LevelRoots,
    lower_root,
    orthonormal_rows,
    solve_lower,
    squares_of,
    times,
)
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import map_threads, split


@dataclass(frozen=True, eq=False)
class WhitenedGram:
    """A weighted Gram matrix in parts: each level's own block, and the columns that they share."""

    own: Floats
    cross: Floats
    shared: Floats

    @classmethod
    def of_shared(cls, shared: Floats) -> "WhitenedGram":
        return cls(np.empty((0, 1, 1)), np.empty((0, 1, len(shared))), shared)

    def __add__(self, other: "WhitenedGram") -> "WhitenedGram":
        return WhitenedGram(
            self.own + other.own, self.cross + other.cross, self.shared + other.shared
        )

    def whole(self, own: LevelRoots | None) -> Floats:
        """Along the columns of `Root.whole`."""
        if own is None:
            return self.shared
        count, is_real = len(self.own), own.blocks.any(axis=1).ravel()
        blocks = np.zeros((count, own.depth, count, own.depth))
        blocks[np.arange(count), :, np.arange(count)] = self.own
        blocks = blocks.reshape(len(is_real), -1)[np.ix_(is_real, is_real)]
        cross = self.cross.reshape(len(is_real), -1)[is_real]
        return np.block([[blocks, cross], [cross.T, self.shared]])


class Meat(NamedTuple):
    """The sum of the units' squared scores, along a bread's columns.

    Attributes
    ----------
    shared
        A root of its part along the shared columns.
    cells, cross
        The units' scores along the levels' own columns, and their products with the shared ones.
    less
        Columns, given by level, whose squares are taken from those of the cells.
    """

    shared: Floats
    cells: Cells | None = None
    cross: Floats | None = None
    less: Floats | None = None

    @classmethod
    def of_rows(cls, shared: Floats, gram: WhitenedGram) -> "Meat":
        return cls(shared, Cells.of_squares(gram.own), gram.cross)


class Root(NamedTuple):
    """The covariance shared·sharedᵀ, and beside it a block for each level of a factor.

    A factor's levels are independent but for what they share through the other coefficients. So
    with many levels `shared` stays narrow, and each level has an error of its `own` beside it.

    A sandwich does tie the levels together. Then `ties` is all that lies beside `shared`, and `own`
    has its diagonal blocks, which serve any one coefficient and any prediction.
    """

    shared: Floats
    own: LevelRoots | None = None
    ties: Ties | None = None

    def whole(self) -> Floats:
        """One matrix B, with BBᵀ the covariance. The levels' own columns come first."""
        assert self.ties is None
        return self.shared if self.own is None else self.own.whole(self.shared)

    @property
    def folded(self) -> Floats:
        """Columns whose product with any one row of a design has the length of its error."""
        return self.shared if self.own is None else np.hstack([self.shared, self.own.folded])

    def covariance(self) -> Floats:
        found = self.shared @ self.shared.T
        if (own := self.own) is None:
            return found
        beside = np.zeros((own.size + 1,) * 2)
        if self.ties is not None:
            is_level = own.is_level
            beside[:-1, :-1] = np.where(is_level & is_level[:, None], self.ties.covariance(), 0)
        beside[own.places[:, :, None], own.places[:, None]] = squares_of(own.blocks)
        return np.asarray(found + beside[:-1, :-1])

    def around(self, meat: Meat) -> "Root":
        """The sandwich. A level's scores part into what moves with the shared, and the rest."""
        shared, own, cells = self.shared @ meat.shared, self.own, meat.cells
        if own is None:
            return Root(shared)
        assert cells is not None
        assert meat.cross is not None
        along = times_shared(meat.cross, np.asarray(np.linalg.pinv(meat.shared, 1e-8).T))
        less = along if meat.less is None else np.concatenate([along, meat.less], axis=2)
        rest = self.own_beside(cells.squares(len(along)), less)
        return Root(shared + own.times(along), rest, Ties.of(own, cells, less))

    def own_beside(self, squares: Floats, less: Floats) -> LevelRoots:
        """Each level's own error, from its scores' squares less those of some columns."""
        assert self.own is not None
        root = lower_root(squares - squares_of(less), EPS * np.abs(squares.diagonal(0, 1, 2)))
        return LevelRoots(self.own.size, self.own.places, times(self.own.blocks, root))

    def rows(self, rows: Indices) -> "Root":
        assert self.ties is None
        return Root(self.shared[rows], None if self.own is None else self.own.rows(rows))

    def lengths(self) -> Floats:
        found = lengths(self.shared)
        return found if self.own is None else np.asarray(np.hypot(found, self.own_lengths()))

    def own_lengths(self) -> Floats:
        assert self.own is not None
        return np.asarray(np.hypot.reduce(self.own.folded, axis=1, initial=0.0))

    def length_of(self, gradient: Floats) -> float:
        """The standard error of gradient·parameters, where there are no ties."""
        found = norm(gradient @ self.shared)
        if (own := self.own) is None:
            return found
        return math.hypot(found, norm(own.adjoint(gradient[:, None]).ravel()))

    def log_volume(self) -> float:
        """Half the log of the covariance's determinant, where there are no ties."""
        own = self.own
        others = self.shared if own is None else self.shared[~own.is_level]
        basis, triangle = np.linalg.qr(others.T, "complete")
        pivots = [triangle.diagonal()]
        if own is not None:  # The levels, given the others.
            lower = orthonormal_rows(own.blocks)[0]
            free = times_shared(own.gathered(self.shared), basis[:, len(others) :])
            free = solve_lower(lower, free).reshape(own.places.size, free.shape[2])
            spread = triangle_of(np.vstack([free, np.eye(free.shape[1])]))
            pivots += [lower.diagonal(0, 1, 2)[own.places >= 0], spread.diagonal()]
        return float(np.log(np.abs(np.concatenate(pivots))).sum())

    def scaled(self, factor: float) -> "Root":
        own, ties = self.own and self.own.scaled(factor), self.ties and self.ties.scaled(factor)
        return Root(self.shared * factor, own, ties)


def times_shared(by_level: Floats, matrix: Floats) -> Floats:
    """Every level's rows times one matrix, in one product."""
    count, depth, width = by_level.shape
    return (by_level.reshape(count * depth, width) @ matrix).reshape(count, depth, matrix.shape[1])


def lengths(root: Floats) -> Floats:
    """The standard errors: the length of each row of the root."""
    if (
        root.size > 2 * BLOCK_ENTRIES and len(root) > 1 and root.ndim == 2
    ):  # Squares stay in the cache.
        blocks = split(len(root), min(root.size // BLOCK_ENTRIES, len(root)))
        return np.concatenate(map_threads(lambda rows: lengths(root[rows]), blocks))
    with np.errstate(all="ignore"):
        # In one order whatever the layout, so that a loaded model has the same bits.
        found = np.sqrt(np.add.reduce(np.square(root, order="C"), -1))
    if every((found > 1e-140) & (found < np.inf)):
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
        raise InputError(
            say(
                "Clustered errors need at least two clusters, but there is only one.",
                "聚类标准误至少需要两个聚类，但现在只有一个。",
            )
        )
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
