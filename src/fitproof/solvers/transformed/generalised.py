"""Trend filtering, and the generalised lasso with any explicit transform."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity, SparseMatrix, is_direct, row_counts
from fitproof.operators.sparse_factors import bandwidth
from fitproof.operators.stacked import Stacked
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.solvers.interior.piecewise.all_rows import rows_of
from fitproof.solvers.interior.piecewise.central_path import follow_central_path
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.line_search import backtrack, is_lower, towards
from fitproof.solvers.transformed.knots import finish_on_knots, on_grid, snap
from fitproof.solvers.transformed.recognition import difference_order, not_transformed_l1
from fitproof.solvers.transformed.systems import FactoredRows, SplitRows, TrendRows

# Knots with tiny jumps show only late on the central path, so it is followed nearly to rounding.
_ACCURACY = 1e-12
# Far more than Newton's method needs, unless there is no optimum to find.
_NEWTON_STEPS = 40
# An image's factor costs pixels^1.5 at every step, where splitting's steps cost one pass.
_MOST_IMAGE = 10_000

# Below the first, a dense factor costs less than setting up a sparse one. At the second, it is 200
# MB and 4e10 operations a step.
_LEAST_SPARSE, _MOST_DENSE = 200, 5000
# Limits on memory, at some hundreds of MB, and on the p·band² operations of a sparse factor.
_MOST_ENTRIES, _WIDEST_BAND = 50_000_000, 3000


class GeneralisedLasso(Solver):
    """A loss that adds up over rows, with L1 under explicit transforms, L1, a ridge and bounds.

    Any loss but squares is solved as a sequence of its quadratic models.
    """

    name = "generalised_lasso"
    description = "an interior-point method on sparse or dense factors, then an exact finish"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := _not_rowwise(program):
            return reason
        if not all(matrix.is_explicit for matrix in program.matrices):
            return "it would make an operator dense"
        T = program.pieces[0].transform
        if isinstance(T, DifferenceMatrix) and len(T.layout) > 1 and T.shape[1] > _MOST_IMAGE:
            return "the image is too large to factor"
        return None if factor_form(program) else "its factors would be too large"

    def _structured(self, program: Program, parts: dict[str, Any], bent: Indices) -> SplitRows:
        return FactoredRows(**parts, form=factor_form(program))

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if self.loss.is_quadratic:
            yield from self._solve_model(program, _level_start(program))
            return
        point = start
        for _ in range(_NEWTON_STEPS):
            target = deque(chain([point], self._solve_model(program, point)), maxlen=1)[0]
            before, point = point, _search(program, point, target)
            yield point
            if not is_lower(program.objective(point), program.objective(before)):
                return

    def _solve_model(self, program: Program, at: Point) -> Iterator[Point]:
        """Minimise the loss's quadratic model at a point, with the penalties."""
        h, loss = program.penalty, self.loss
        pieces = [*program.pieces, *program.separable_pieces]
        bent = [np.flatnonzero(piece.weighted.low < piece.weighted.high) for piece in pieces]
        chosen = [rows_of(piece, rows) for piece, rows in zip(pieces, bent, strict=True)]
        loose, theta = np.flatnonzero(h.lower < h.upper), at.theta.copy()
        problem = self._structured(program, _model(chosen, at, h.l2, loose), bent[0])

        def point_at(found: Floats, u: Floats) -> Point:
            theta[loose] = found
            point, each = loss.at(h.project(theta)), np.split(u, np.cumsum(list(map(len, bent))))
            point.duals = [
                Dual(np.bincount(rows, own, piece.design.shape[0]).astype(float))
                for piece, rows, own in zip(program.pieces, bent, each, strict=False)
            ]
            return point

        point, near = at, None
        for near in follow_central_path(problem, theta[loose], _ACCURACY):
            yield (point := point_at(near.theta, near.u))
        if near is None:
            return
        finished = finish_on_knots(problem, near)
        found, u, kinks = finished or (near.theta, near.u, near.kinks)
        exact, value = point_at(self._exact(problem, found, kinks), u), program.objective(point)
        if finished or program.objective(exact) <= value + 1e-11 * abs(value):
            yield exact

    def _exact(self, problem: SplitRows, theta: Floats, kinks: Mask) -> Floats:
        """Remove the rounding from rows at their kinks, where that can be done."""
        return snap(theta, problem.A.compressed()[kinks], problem.offset[: problem.count][kinks])


class TrendFilter(GeneralisedLasso):
    """The same, in linear time, for differences along a vector that is observed directly."""

    name = "trend_filter"
    description = "an interior-point method by Riccati's recursion, then a solve on the knots"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := _not_rowwise(program):
            return reason
        if len(program.pieces) > 1 or not difference_order(program.pieces[0]):
            return "the transform is not one Difference along a vector"
        if program.loss.design.intercept or not is_direct(program.loss.design.matrix):
            return "a row of the loss depends on several unknowns"
        h = program.penalty
        return "the bounds fix a coefficient" if (h.lower == h.upper).any() else None

    def _structured(self, program: Program, parts: dict[str, Any], bent: Indices) -> SplitRows:
        return TrendRows(**parts, order=difference_order(program.pieces[0]), chosen=bent)

    def _exact(self, problem: SplitRows, theta: Floats, kinks: Mask) -> Floats:
        assert isinstance(problem, TrendRows)
        count = len(problem.chosen)
        if kinks[count:].any():
            return super()._exact(problem, theta, kinks)
        straight = np.zeros(len(theta) - problem.order, bool)
        straight[problem.chosen] = kinks[:count]
        return on_grid(theta, problem.order, straight)


def _not_rowwise(program: Program) -> str | None:
    if reason := not_transformed_l1(program):
        return reason
    h = program.penalty
    if not any(piece.weighted.high.any() for piece in program.pieces) or (h.lower == h.upper).all():
        return "the transforms penalise nothing"
    return None if program.loss.is_rowwise else "the loss is not a sum over rows"


def _level_start(program: Program) -> Point:
    """The best constant θ if the transforms ignore it, so that y's level costs no digits."""
    loss = program.loss
    ones, origin = (
        loss.design.pad(np.ones(loss.design.matrix.shape[1]), 0),
        loss.at(np.zeros(loss.size)),
    )
    image, level = loss.design.apply(ones), 0.0
    if image.any() and not any(piece.design.apply(ones).any() for piece in program.pieces):
        weighted = loss.function.plain_curvature().times(image)
        level = -float(image @ origin.prediction.slope) / float(image @ weighted)
    return loss.at(program.penalty.project(level * ones))


def _model(pieces: list[Piece], at: Point, ridge: Floats, loose: Indices) -> dict[str, Any]:
    """The fields of a `SplitRows` on the loose coefficients, with the loss as a sum of squares."""
    function, n = at.loss.function, len(at.eta)
    plain = function.plain_curvature().diagonal(n)
    bends = np.maximum(
        function.curvature(at.eta).diagonal(n), 1e-6 * (at.loss.stiffness(at) or 1) * plain
    )
    Z, root = at.loss.design.columns(loose), np.sqrt(bends)
    if isinstance(Z.matrix, Identity) and not Z.intercept and (root == 1).all():
        B = Z
    elif Z.matrix.is_sparse:
        B = Design.of(SparseMatrix(sparse.diags_array(root) @ Z.compressed()))
    else:
        B = Design.of(DenseMatrix(root[:, None] * Z.dense()))
    held = at.theta.copy()
    held[loose] = 0
    designs = [piece.design.columns(loose) for piece in pieces]
    squares = at.prediction.slope / root - B.apply(at.theta[loose])
    low, high = (
        np.concatenate([getattr(p.weighted, end) for p in pieces]) for end in ("low", "high")
    )
    return {
        "design": Design.of(Stacked([*designs, B])),
        "offset": np.concatenate([*(piece.argument(held) for piece in pieces), squares]),
        "function": Piecewise(low, high),
        "ridge": ridge[loose],
        "linear": np.zeros(len(loose)),
        "A": Design.of(Stacked(designs)),
        "Z": Z,
        "bends": bends,
    }


def _search(program: Program, point: Point, target: Point) -> Point:
    """The target, or the point nearest to it by halving that is no worse."""
    value, between = program.objective(point), towards(point.theta, target.theta)
    found = backtrack(
        lambda length: target if length == 1 else point.loss.at(between(length)),
        program.objective,
        value,
        allowance=1e-9 * abs(value),  # Near the optimum, the target's duals are worth a tie.
    )
    if found is None:
        return point
    found.trial.duals = target.duals
    return found.trial


def factor_form(program: Program) -> str:
    """One of "dense", "sparse" and "wide"; or "" if none is affordable."""
    X, transforms = program.loss.design.matrix, [piece.transform for piece in program.pieces]
    n, p = X.shape
    if p > _LEAST_SPARSE and all(T.is_sparse for T in transforms):
        is_banded = all(map(difference_order, program.pieces))
        if X.is_sparse and ((is_banded and is_direct(X)) or _is_narrow([*transforms, X])):
            return "sparse"
        # Woodbury's formula takes n sparse solves, which pays only for far fewer rows than columns.
        if 8 * n < p and n * p <= _MOST_ENTRIES and (is_banded or _is_narrow(transforms)):
            return "wide"
    return "dense" if p <= _MOST_DENSE else ""


def _is_narrow(matrices: list[Matrix]) -> bool:
    """Whether some order gives their Gram matrix a narrow band, which bounds its factor."""
    p = matrices[0].shape[1]
    if sum((row_counts(each) ** 2).sum() for each in matrices) > min(_MOST_ENTRIES, p * p / 4):
        return False
    rows = abs(sparse.vstack([each.compressed() for each in matrices]))
    band = bandwidth(sparse.csr_array(rows.T @ rows))
    return band <= min(_WIDEST_BAND, p / 3) and band * p <= 6 * _MOST_ENTRIES
