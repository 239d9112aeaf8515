"""A piecewise linear loss with a ridge, such as a support vector machine, solved in its dual.

With w = -Xᵀu/l2, the dual is least squares in u within a box, so the lasso's quadratic models
serve.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.column_quadratic import ColumnQuadratic
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.solvers.steps.row_sweeps import KinkedSweeps, can_sweep

# The first is a backstop. The error does not fall evenly while rows come and go, so it has many
# rounds in which to fall by a tenth.
_ROUNDS, _PATIENCE = 2000, 40
# A Gram matrix of so many rows takes 32 MB, and is made anew in every round.
_GRAM_ROWS = 2000
# The gap adds up every row's error, so each must be well within the tolerance, and a round's own
# solve a digit further.
_OF_TOL = 1e-4
# Dense rows share one Gram matrix, of at most 128 MB, where that takes this many multiplications.
_SHARED_ROWS, _COSTLY = 4000, 1e8
# It has single precision, and this much more on its diagonal keeps it positive.
_DAMPING = 1e-6
# More rounds that gain little show it to be too rough for the data.
_SLOW_ROUNDS = 4
# So many sweeps of it cost about one factorisation, and leave that few rows to add or drop.
_GRAM_SWEEPS = 30


class DualDescent(Solver):
    """Each round works on the rows that are on the margin or want to move.

    An intercept asks that the duals sum to zero. It is that constraint's multiplier, and each round
    pulls it only loosely towards its last value, as in the method of multipliers.
    """

    name = "dual_descent"
    description = "coordinate descent on the dual, for wide or sparse data"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if program.has_loss or len(program.pieces) != 1 or not _is_loss(program.pieces[0]):
            return "it is for one piecewise linear loss"
        h, piece = program.penalty, program.pieces[0]
        is_all_ridged = h.has_l2 and h.l2[int(piece.design.intercept) :].all()
        if h.has_l1 or h.has_bounds or not is_all_ridged:
            return "it needs a ridge on every coefficient, and nothing else"
        (n, p), matrix = piece.design.shape, piece.design.matrix
        if not matrix.is_explicit:
            return "it would make an operator dense"
        # The interior-point method forms p × p matrices, which are cheap for few or dense columns.
        is_tall = p <= 300 or (p <= n / 4 and p <= 1500 and not matrix.is_sparse)
        return "the data are tall" if is_tall else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        piece, first = program.pieces[0], int(program.pieces[0].design.intercept)
        function, n = piece.weighted, piece.design.shape[0]
        box = Separable(np.zeros(n), np.zeros(n), function.low, function.high)
        ridge, offset = program.penalty.l2, 0 if piece.offset is None else piece.offset
        softness = np.divide(1, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
        softness[:first] = piece.design.squared_norms(None) @ softness / n or 1.0
        known = start.duals[0].u if start.duals else None
        u = box.project(np.zeros(n) if known is None else known)
        # A row of zeros has no curvature, so descent would never move its dual.
        if not first and not piece.design.apply(softness).all():
            is_empty = piece.design.matrix.absolute_apply(softness) == 0
            u[is_empty] = np.where(offset > 0, function.high, function.low)[is_empty]
        centre, least, idle = np.pad(start.theta[:first], (0, len(softness) - first)), np.inf, 0
        if known is None and can_sweep(piece.design):
            sweeps = KinkedSweeps(piece.design, ridge[first:], offset, function.low, function.high)
            for _ in sweeps.converge(_OF_TOL / 10 * tol):
                yield _with_dual(program.loss.at(sweeps.theta), sweeps.u)
            u, centre[:first] = sweeps.u, sweeps.intercept
        shared, slow = _shared_model(piece.design, softness) if known is None else None, 0
        for count in range(_ROUNDS):
            theta = centre - softness * piece.design.adjoint(u)
            z = piece.argument(theta)
            yield _with_dual(program.loss.at(theta), u)
            drift, centre[:first] = (theta - centre)[:first].sum(), theta[:first]
            z += drift  # The intercept moves with its centre.
            imbalance, unit = box.imbalance(u, -z), np.abs(z - offset).mean() + np.abs(z).mean()
            error = max(imbalance.max(), abs(drift)) / (unit or 1.0)
            slow += error > least / 4
            least, idle = min(least, error), 0 if error < 0.9 * least else idle + 1
            if error <= _OF_TOL * tol or idle >= _PATIENCE:
                return
            allowed = _OF_TOL / 10 * tol * unit
            if shared is not None and slow <= _SLOW_ROUNDS:
                (gram, model), gradient = shared, -z
                if count == 0:
                    _sweep_gram(gram, u, gradient, box)
                u = model.minimize(u, gradient, box, np.full(n, allowed))
            else:
                shared, rows = None, np.flatnonzero((imbalance > 0) | box.interior(u))
                u[rows] = _minimize(piece.design, rows, softness, u, -z, box, allowed)


def _with_dual(point: Point, u: Floats) -> Point:
    point.duals = [Dual(u.copy())]
    return point


def _shared_model(design: Design, softness: Floats) -> tuple[Floats, GramQuadratic] | None:
    """The Gram matrix of all the rows. It may be rough, since each round starts from the data."""
    matrix, n, first = design.matrix, design.shape[0], int(design.intercept)
    if not (isinstance(matrix, DenseMatrix) and n <= _SHARED_ROWS and n * matrix.stored > _COSTLY):
        return None
    gram = matrix.row_gram(np.sqrt(softness[first:]), rough=True)
    gram[np.diag_indices(n)] *= 1 + _DAMPING
    gram += softness[:first].sum()
    if not np.isfinite(gram.trace()):
        return None
    return gram, GramQuadratic(Design.of(Identity(n)), Diagonal(None), gram)


def _sweep_gram(gram: Floats, u: Floats, gradient: Floats, box: Separable) -> None:
    from fitproof.kernels.gram_descent import sweep

    rng = np.random.default_rng(0)
    for _ in range(_GRAM_SWEEPS):
        sweep(gram, rng.permutation(len(u)), u, gradient, box.stacked)


def _is_loss(piece: Piece) -> bool:
    """Whether a piece is a piecewise linear loss, with no limit on it."""
    return piece.transform is None and piece.limit is None and isinstance(piece.function, Piecewise)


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
        scaled = part.compressed() @ sparse.diags_array(np.sqrt(softness))
        turned = Design.of(SparseMatrix(scaled.T))
    else:
        turned = Design.of(DenseMatrix((part.dense() * np.sqrt(softness)).T))
    # A Gram matrix must fit a cache, or be no larger than what some sweeps would read.
    is_small = len(rows) <= _GRAM_ROWS and len(rows) ** 2 <= max(16 * turned.matrix.stored, 1 << 18)
    model = (GramQuadratic if is_small else ColumnQuadratic)(turned, Diagonal(None))
    u, gradient, box = u[rows], gradient[rows], box.take(rows)
    allowed *= model.slack(box.imbalance(u, gradient).max(initial=0) / allowed)
    return model.minimize(u, gradient, box, np.full(len(rows), allowed))
