"""Small LAD and quantile fits, with any L1 penalty, from vertex to vertex."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, every, median
from fitproof.functions.kinked import Piecewise
from fitproof.operators.design import Design
from fitproof.operators.triangular import safe_cholesky
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.solver import Solver

# Each column takes five to ten pivots, and each pivot a pass. Past these an interior point's dozen
# Gram matrices take less time than those, or than the wait for a compiler.
_MOST_COLUMNS, _MOST_ENTRIES = 64, 120_000
_MOST_PIVOTS_A_COLUMN = 100
# Tied rows are moved apart by this share of a typical residual, or pivots could go in circles.
_NUDGE = 1e-9
# A row is on its kink if it misses by this share of the largest term.
_TIED = 1e-13


class Pivoting(Solver):
    """The simplex method with long steps, as in Barrodale and Roberts."""

    name = "pivoting"
    description = "simplex pivots that each pass many rows"
    runs = 1

    @classmethod
    def decline(cls, program: Program) -> str | None:
        h = program.penalty
        if len(program.pieces) != 1 or program.has_loss or h.has_l2 or h.has_bounds:
            return "it handles one loss, alone or with an L1 penalty"
        piece = program.pieces[0]
        f = piece.function
        is_plain = isinstance(f, Piecewise) and not (
            piece.is_constraint or piece.is_on_coefficients
        )
        if not (is_plain and every((f.low < 0) & (f.high > 0))):
            return f"it does not handle {piece.label}"
        return None if _is_small(piece.design) else "the data are not small and tall"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        piece, l1 = program.pieces[0], program.penalty.l1
        f, n, kinked = piece.weighted, piece.design.shape[0], l1.nonzero()[0]
        offset = np.zeros(n) if piece.offset is None else piece.offset
        columns = piece.design.transposed()
        if len(kinked):  # Each penalised coefficient is one more row, of its column's usual size.
            lengths = np.sqrt(np.vecdot(columns, columns) / n)
            sizes = np.where(lengths > 0, lengths, 1.0)[kinked]
            columns = np.hstack([columns, np.eye(len(l1))[:, kinked] * sizes])
            slopes, offset = l1[kinked] / sizes, np.append(offset, np.zeros(len(kinked)))
            f = Piecewise(np.append(f.low, -slopes), np.append(f.high, slopes))
        vertices = Vertices.of_columns(columns)
        if vertices and (found := vertices.best(f, offset, start.theta)):
            theta, u = found
            if len(kinked):
                parts = np.abs(theta) * lengths
                theta[kinked[parts[kinked] <= _TIED * parts.max()]] = 0
            point = program.loss.at(theta)
            point.duals = [Dual(u[:n])]
            yield point


def _is_small(design: Design) -> bool:
    n, p = design.shape
    return design.matrix.is_explicit and 0 < p <= min(n, _MOST_COLUMNS) and n * p <= _MOST_ENTRIES


@dataclass(frozen=True, eq=False)
class Vertices:
    """The fits that pass through as many rows as a design has columns."""

    columns: Floats
    gram: Floats

    @classmethod
    def of(cls, design: Design) -> "Vertices | None":
        """None unless the design is small, and its columns are far from dependent."""
        return cls.of_columns(design.transposed()) if _is_small(design) else None

    @classmethod
    def of_columns(cls, columns: Floats) -> "Vertices | None":
        gram = columns @ columns.T
        return None if safe_cholesky(gram, np.zeros(len(gram))) is None else cls(columns, gram)

    def best(self, f: Piecewise, offset: Floats, theta: Floats) -> tuple[Floats, Floats] | None:
        """The θ that minimises f(Aθ + offset), and the duals that show it; or None.

        Both are worked out afresh from the basis, and checked. A second search mends a nudge that
        was too large, as it is where the start's residuals dwarf the answer's.
        """
        from fitproof.kernels.pivots import SLACK, pivot

        columns, low, high, (p, n) = self.columns, f.low, f.high, self.columns.shape
        for _ in range(2):
            z = theta @ columns + offset
            sizes = np.abs(z[z != 0])
            z += _NUDGE * (median(sizes) if len(sizes) else 1.0) * _nudges(n)
            side, basis = np.copysign(1.0, z), np.full(p, -1)
            state = z, low, high, side, columns @ f.slopes(side), basis
            room = np.empty(n + 1, np.intp), np.empty((3, n)), np.empty((3, p))
            if not pivot(columns, self.gram, np.eye(p), *state, *room, _MOST_PIVOTS_A_COLUMN * p):
                return None
            factor, order, is_singular = lapack.dgetrf(chosen := columns[:, basis].T)
            if is_singular:
                return None
            theta = lapack.dgetrs(factor, order, -offset[basis])[0]
            theta -= lapack.dgetrs(factor, order, chosen @ theta + offset[basis])[0]
            u = f.slopes(side)
            u[basis] = 0
            u[basis] = lapack.dgetrs(factor, order, -(columns @ u), trans=1)[0]
            wrong = -side * (theta @ columns + offset)
            if wrong.max() > 0:  # A tied row is on either side, by the rounding of the basis's.
                wrong -= _TIED * (np.abs(theta) @ np.abs(chosen.T)).max()
            inside = f.project_dual(u)
            if wrong.max() <= 0 and every(np.abs(u - inside) <= 10 * SLACK * (high - low)):
                return theta, inside
        return None


@lru_cache(maxsize=4)
def _nudges(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-1, 1, count)
