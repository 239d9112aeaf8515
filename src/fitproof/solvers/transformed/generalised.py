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
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.operators.stacked import Stacked
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.solvers.interior.piecewise.interior import follow_central_path
from fitproof.solvers.interior.piecewise.whole import rows_of
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.line_search import backtrack, is_lower, towards
from fitproof.solvers.transformed.forms import factor_form, is_direct
from fitproof.solvers.transformed.knots import finish_on_knots, on_grid, snap
from fitproof.solvers.transformed.penalty import difference_order, not_transformed_l1
from fitproof.solvers.transformed.systems import FactoredRows, SplitRows, TrendRows

_ACCURACY = 1e-12
_NEWTON_STEPS = 40
_MOST_IMAGE = 10_000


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
        pieces = [*program.pieces, *program.separable_pieces()]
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
