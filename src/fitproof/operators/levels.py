"""Block-diagonal matrices with a small block for each level of a factor.

A level has one coefficient, or a few where it has slopes of its own. Blocks are stacked along the
first axis, and loops run over a block's side, never over the levels.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, require_room
from fitproof.operators.design import Design


@dataclass(frozen=True, eq=False)
class LevelRoots:
    """The columns of a root that belong to single levels.

    Attributes
    ----------
    size
        The number of all the parameters.
    places
        A row for each level, with its parameters' places; -1 for one that it lacks.
    blocks
        For each level, a square root of those parameters' own covariance. It is zero in the row and
        the column of one that it lacks.
    """

    size: int
    places: Indices
    blocks: Floats

    @classmethod
    def diagonal(cls, own: Floats) -> "LevelRoots":
        places = np.flatnonzero(own)
        return cls(len(own), places[:, None], own[places, None, None])

    @property
    def depth(self) -> int:
        """The most parameters that a level has."""
        return int(self.places.shape[1])

    @property
    def is_unknown(self) -> bool:
        """NaN stands for levels that are too many to get errors."""
        return bool(np.isnan(self.blocks).any())

    @lazy
    def level_of(self) -> Indices:
        """Each parameter's level. The others, and a spare last, get the number of levels."""
        found = np.full(self.size + 1, len(self.places))
        found[self.places] = np.arange(len(self.places))[:, None]
        found[-1] = len(self.places)
        return found

    @property
    def is_level(self) -> Mask:
        return np.asarray(self.level_of[:-1] < len(self.places))

    def gathered(self, values: Floats) -> Floats:
        """By level, from an entry or a row for each parameter."""
        found = values[self.places]
        found[self.places < 0] = 0
        return found

    def placed(self, values: Floats) -> Floats:
        """The way back, with zeros for the other parameters."""
        found = np.zeros((self.size + 1, *values.shape[2:]))
        found[self.places] = values
        return found[:-1]

    def times(self, values: Floats) -> Floats:
        """These columns times a matrix whose rows are given by level."""
        return self.placed(times(self.blocks, values))

    def adjoint(self, values: Floats) -> Floats:
        """Their transpose times a matrix, given by level."""
        return times(self.blocks.swapaxes(1, 2), self.gathered(values))

    @lazy
    def folded(self) -> Floats:
        """All the levels' columns, added up. That loses nothing of a row, which has one level."""
        return self.placed(self.blocks)

    def rows(self, rows: Indices) -> "LevelRoots":
        places = np.full(self.size + 1, -1)
        places[rows] = np.arange(len(rows))
        places = places[self.places]
        return LevelRoots(len(rows), places, self.blocks * (places >= 0)[:, :, None])

    def scaled(self, factor: float) -> "LevelRoots":
        return replace(self, blocks=self.blocks * factor)

    def whole(self, shared: Floats) -> Floats:
        """Written out, with some shared columns after them."""
        count = self.places.size
        require_room(
            4 * self.size,
            count + shared.shape[1],
            say("The whole covariance matrix", "完整的协方差矩阵"),
        )
        own = np.zeros((self.size + 1, count))
        own[self.places[:, :, None], np.arange(count).reshape(-1, 1, self.depth)] = self.blocks
        return np.hstack([own[:-1, self.blocks.any(axis=1).ravel()], shared])


def levels_of_rows(design: Design, own: LevelRoots) -> Indices:
    """Each row's level, or the number of levels where it has none."""
    assert isinstance(design.matrix, CodedMatrix)
    level_of, none = own.level_of[int(design.intercept) :], len(own.places)
    tables = [(level_of[each.places], each.codes) for each in design.matrix.factors]
    # A level's columns all come from factors with the same codes.
    if not (tables := [each for each in tables if each[0].min() < none]):
        return np.full(design.shape[0], none)
    return np.asarray(np.min([table for table, _ in tables], axis=0)[tables[0][1]])


def times(blocks: Floats, values: Floats) -> Floats:
    """Each level's block times its matrix."""
    return blocks * values if blocks.shape[2] == 1 else blocks @ values


def squares_of(values: Floats) -> Floats:
    """AAᵀ for each level's A."""
    return np.asarray(np.einsum("lik,ljk->lij", values, values))


def lower_root(squares: Floats, least: Floats | float = 0.0) -> Floats:
    """Cholesky's lower factors, with each squared pivot raised to `least`.

    A pivot that is lost in rounding takes no part in the later ones.
    """
    root, floor = np.zeros(squares.shape), np.broadcast_to(least, squares.shape[:2])
    for j in range(squares.shape[1]):
        rest = squares[:, j:, j] - np.einsum("lik,lk->li", root[:, j:, :j], root[:, j, :j])
        root[:, j, j] = np.sqrt(np.maximum(rest[:, 0], floor[:, j]))
        is_clear = rest[:, :1] > 16 * EPS * squares[:, j, j, None]
        np.divide(rest[:, 1:], root[:, j, j, None], root[:, j + 1 :, j], where=is_clear)
    return root


def orthonormal_rows(values: Floats) -> tuple[Floats, Floats]:
    """Each level's A as LQ, by Gram-Schmidt twice over. A row of zeros stays one."""
    Q, L = values.copy(), np.zeros((*values.shape[:2], values.shape[1]))
    for j in range(Q.shape[1]):
        for _ in range(2 * (j > 0)):
            along = np.einsum("lik,lk->li", Q[:, :j], Q[:, j])
            Q[:, j] -= np.einsum("lik,li->lk", Q[:, :j], along)
            L[:, j, :j] += along
        L[:, j, j] = np.hypot.reduce(Q[:, j], axis=1, initial=0.0)
        Q[:, j] /= np.where(L[:, j, j] > 0, L[:, j, j], 1)[:, None]
    return L, Q


def solve_lower(L: Floats, values: Floats) -> Floats:
    """L⁻¹·values for each level, with zeros where a pivot is zero."""
    found = np.zeros(values.shape)
    for j in range(L.shape[1]):
        rest = values[:, j] - np.einsum("li,lik->lk", L[:, j, :j], found[:, :j])
        np.divide(rest, L[:, j, j, None], found[:, j], where=L[:, j, j, None] != 0)
    return found


def inverse_lower(L: Floats) -> Floats:
    return solve_lower(L, np.broadcast_to(np.eye(L.shape[1]), L.shape))
