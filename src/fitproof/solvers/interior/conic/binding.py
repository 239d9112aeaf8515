"""A program's terms near an answer: smooth off their kinks, and held on those that bind."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.lazy import lazy
from fitproof.operators.lean import Lean, above
from fitproof.program.program import Piece
from fitproof.program.smooth_part import is_linear
from fitproof.solvers.interior.conic.step import ConeStep

# A point or a dual that is outside its cone by this share is more than rounding away.
_OUTSIDE = 1e-12


@dataclass(frozen=True, eq=False)
class Term:
    """A piece, or a part of a limit, with the rows that stay `at` its kinks.

    Attributes
    ----------
    place
        That of its piece among the step's.
    owner
        Zero in the objective, and otherwise the number of its limit among those that bind.
    """

    piece: Piece
    place: int
    owner: int
    at: Mask

    @property
    def holds(self) -> bool:
        return bool(self.at.any())

    def level_and_slope(self, z: Floats) -> tuple[float, Floats]:
        """Of the rows that are off their kinks."""
        function, weight = self.piece.function, self.piece.weight
        if self.piece.is_smooth:
            level, slope = function.evaluate(z)
            return weight * level, weight * slope
        slope = self._bends(z) * z if isinstance(function, GroupNorm) else function.slopes(z)
        slope = weight * slope * ~self.at
        return float(slope @ z), slope

    def _bends(self, z: Floats) -> Floats:
        function = self.piece.function
        lengths = np.where(self.at, np.inf, function.magnitudes(z))
        return np.asarray(function.steepness(len(z)) / lengths)

    def root(self, z: Floats, price: float, y: Floats, is_sparse: bool) -> Any:
        """B with BᵀB the Hessian, at its owner's price and the multipliers y of what it holds."""
        function, weight = self.piece.function, max(price, 0) * self.piece.weight
        if self.piece.is_smooth:
            bends = weight * function.curvature(z).diagonal(len(z))
            return _scaled(self._rows(is_sparse), np.sqrt(bends))
        if not isinstance(function, GroupNorm):
            return None
        way = z / np.where(self.at, np.inf, function.magnitudes(z))
        return _across(self._rows(is_sparse), way, function.groups, weight * self._bends(z))

    def _rows(self, is_sparse: bool) -> Any:
        return self.piece.design.lean() if is_sparse else self._dense

    @lazy
    def _dense(self) -> Floats:
        return self.piece.design.dense()

    def misses(self, z: Floats) -> Floats:
        """What it holds at zero."""
        return z[self.at]

    def normals(self, z: Floats, is_sparse: bool) -> Any:
        """The gradients of those."""
        return self._rows(is_sparse)[self.at]

    def multipliers(self, u: Floats) -> Floats:
        """Those of what it holds, from its rows' duals."""
        return u[self.at]

    def dual(self, z: Floats, slope: Floats, y: Floats) -> Floats:
        slope[self.at] = y
        return slope

    def revised(self, before: Floats, after: Floats, u: Floats) -> Self:
        """Itself, unless rows that were taken to be off their kinks have gone through them."""
        piece = self.piece
        if self.at.all() or is_linear(piece) or not isinstance(piece.function, Piecewise):
            return self
        crossed = ~self.at & (piece.argument(before) * piece.argument(after) < 0)
        return replace(self, at=self.at | crossed) if crossed.any() else self


@dataclass(frozen=True, eq=False)
class ConesTerm(Term):
    """The rows `at` are those of cones at their tips. The cones `on_side` hold length = head."""

    on_side: Mask

    @classmethod
    def of(cls, piece: Piece, place: int, u: Floats, step: ConeStep) -> Self:
        """A distance from the edge, times the dual's from its own, tends to zero."""
        cones = piece.function
        (lengths, heads), (pulls, costs) = cones.ends(piece.argument(step.theta)), cones.ends(u)
        rows = piece.design.lean().lengths(step.scale)
        worth = np.maximum(np.bincount(cones.owners, rows**2), heads**2) / step.size
        is_tip = heads < np.minimum(-(costs + pulls) * worth, 1e-3 * np.sqrt(worth * step.size))
        on_side = ~is_tip & (heads - lengths < -costs * worth) & (lengths > 0)
        return cls(piece, place, 0, is_tip[cones.owners], on_side)

    @property
    def holds(self) -> bool:
        return bool(self.at.any() or self.on_side.any())

    def level_and_slope(self, z: Floats) -> tuple[float, Floats]:
        return 0.0, 0 * z

    def _way(self, z: Floats) -> tuple[Floats, Floats]:
        """Each side's normal, and the lengths, which are infinite off the sides."""
        cones = self.piece.function
        lengths = np.where(self.on_side, cones.ends(z)[0], np.inf)
        return np.append(z[: -cones.count] / lengths[cones.groups], -1.0 * self.on_side), lengths

    def _prices(self, y: Floats) -> Floats:
        prices = np.zeros(len(self.on_side))
        prices[self.on_side] = y[: self.on_side.sum()]
        return prices

    def root(self, z: Floats, price: float, y: Floats, is_sparse: bool) -> Any:
        groups, (way, lengths) = self.piece.function.groups, self._way(z)
        rows = np.flatnonzero(self.on_side[groups])
        bends = (np.maximum(self._prices(y), 0) / lengths)[groups[rows]]
        return _across(self._rows(is_sparse)[rows], way[rows], groups[rows], bends)

    def misses(self, z: Floats) -> Floats:
        return np.append(np.subtract(*self.piece.function.ends(z))[self.on_side], z[self.at])

    def normals(self, z: Floats, is_sparse: bool) -> Any:
        A = self._rows(is_sparse)
        parts = [_along(A, self._way(z)[0], self.piece.function.owners)[self.on_side], A[self.at]]
        return above(parts) if is_sparse else np.vstack(parts)

    def multipliers(self, u: Floats) -> Floats:
        return np.append(-u[-len(self.on_side) :][self.on_side], u[self.at])

    def dual(self, z: Floats, slope: Floats, y: Floats) -> Floats:
        u = self._way(z)[0] * self._prices(y)[self.piece.function.owners]
        return super().dual(z, u, y[self.on_side.sum() :])

    def revised(self, before: Floats, after: Floats, u: Floats) -> Self:
        """A point or a dual that has left its cone shows where that cone binds."""
        cones, is_tip = self.piece.function, self.at[-len(self.on_side) :]
        (lengths, heads), (pulls, costs) = cones.ends(self.piece.argument(after)), cones.ends(u)
        is_outside = ~is_tip & (lengths - heads > _OUTSIDE * lengths)
        is_pulled = is_tip & (pulls + costs > _OUTSIDE * pulls)
        tips = (is_tip & ~is_pulled) | (is_outside & self.on_side)
        sides = ((self.on_side & (costs <= 0)) | is_outside | is_pulled) & ~tips
        if (tips == is_tip).all() and (sides == self.on_side).all():
            return self
        return replace(self, at=tips[cones.owners], on_side=sides)


def _scaled(A: Any, factors: Floats) -> Any:
    return A.scaled(factors) if isinstance(A, Lean) else factors[:, None] * A


def _along(A: Any, way: Floats, groups: Indices) -> Any:
    """Each group's rows, added up with these weights."""
    order, shape = groups.argsort(kind="stable"), (groups.max(initial=-1) + 1, len(groups))
    sums = Lean.listed(way[order], groups[order], order, shape)
    return (sums.toarray() if shape[0] < 100 and not isinstance(A, Lean) else sums) @ A


def _across(A: Any, way: Floats, groups: Indices, bends: Floats) -> Any:
    """A norm curves only across its argument's way."""
    return _scaled(A + _scaled(_along(A, way, groups)[groups], -way), np.sqrt(bends))
