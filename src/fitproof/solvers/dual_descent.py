"""A piecewise linear loss with a ridge, such as a support vector machine, solved in its dual.

With w = -Xᵀu/l2, the dual is least squares in u within a box, so the lasso's quadratic models
serve.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.solvers.column_quadratic import ColumnQuadratic
from fitproof.solvers.gram_quadratic import GramQuadratic
from fitproof.solvers.solver import Solver
from fitproof.terms.convex import Piecewise
from fitproof.terms.program import Dual, Program
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import Point

_ROUNDS, _PATIENCE = 2000, 40
_GRAM_ROWS = 2000


class DualDescent(Solver):
    """Each round works on the rows that are on the margin or want to move.

    An intercept asks that the duals sum to zero. It is that constraint's multiplier, and each round
    pulls it only loosely towards its last value, as in the method of multipliers.
    """

    name = "dual_descent"
    description = "coordinate descent on the dual, for wide or sparse data"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        h, piece = program.penalty, program.pieces[0] if len(program.pieces) == 1 else None
        if (
            piece is None
            or program.has_loss
            or piece.transform is not None
            or piece.limit is not None
            or not isinstance(piece.function, Piecewise)
        ):
            return "it is for one piecewise linear loss"
        if (
            h.has_l1
            or h.has_bounds
            or not h.has_l2
            or not h.l2[int(piece.design.intercept) :].all()
        ):
            return "it needs a ridge on every coefficient, and nothing else"
        (n, p), matrix = piece.design.shape, piece.design.matrix
        if not matrix.is_explicit:
            return "it would make an operator dense"
        return (
            "the data are tall"
            if p <= 300 or (p <= n / 4 and p <= 1500 and not matrix.is_sparse)
            else None
        )

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        piece, first = program.pieces[0], int(program.pieces[0].design.intercept)
        function, n = piece.weighted, piece.design.shape[0]
        box = Separable(np.zeros(n), np.zeros(n), function.low, function.high)
        softness = np.divide(
            1, program.penalty.l2, out=np.zeros(program.loss.size), where=program.penalty.l2 > 0
        )
        softness[:first] = piece.design.squared_norms(None) @ softness / n or 1.0
        u = box.project(
            start.duals[0].u if start.duals and start.duals[0].u is not None else np.zeros(n)
        )
        centre, least, idle = np.pad(start.theta[:first], (0, len(softness) - first)), np.inf, 0
        for _ in range(_ROUNDS):
            theta = centre - softness * piece.design.adjoint(u)
            z, point = piece.argument(theta), program.loss.at(theta)
            point.duals = [Dual(u.copy())]
            yield point
            drift, centre[:first] = (theta - centre)[:first].sum(), theta[:first]
            z += drift  # The intercept moves with its centre.
            imbalance, unit = (
                box.imbalance(u, -z),
                np.abs(z - (piece.offset if piece.offset is not None else 0)).mean()
                + np.abs(z).mean(),
            )
            error = max(imbalance.max(), abs(drift)) / (unit or 1.0)
            least, idle = min(least, error), 0 if error < 0.9 * least else idle + 1
            if error <= 1e-4 * tol or idle >= _PATIENCE:
                return
            rows = np.flatnonzero((imbalance > 0) | box.interior(u))
            u[rows] = _minimize(piece.design, rows, softness, u, -z, box, 1e-5 * tol * unit)


def _minimize(
    design: Design,
    rows: Indices,
    softness: Floats,
    u: Floats,
    gradient: Floats,
    box: Separable,
    allowed: float,
) -> Floats:
    part = design.rows(rows)
    if design.matrix.is_sparse:
        turned = Design.of(
            SparseMatrix((part.compressed() @ sparse.diags_array(np.sqrt(softness))).T)
        )
    else:
        turned = Design.of(DenseMatrix((part.dense() * np.sqrt(softness)).T))
    is_small = len(rows) <= _GRAM_ROWS and len(rows) ** 2 <= max(16 * turned.matrix.stored, 1 << 18)
    model = (GramQuadratic if is_small else ColumnQuadratic)(turned, Diagonal(None))
    return model.minimize(u[rows], gradient[rows], box.take(rows), np.full(len(rows), allowed))
