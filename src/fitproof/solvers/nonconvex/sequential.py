"""Smooth non-convex terms beside any convex ones, as a sequence of convex programs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.functions.nonconvex import Curved
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.budget import budgets
from fitproof.program.least_squares import LeastSquares
from fitproof.program.nonconvex import Offer, convex_part
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.smooth_part import is_differentiable, lengths, smooth_part
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.nonconvex.convex_model import ConvexModel
from fitproof.solvers.nonconvex.descent import LocalDescent, refuse_runaway
from fitproof.solvers.nonconvex.unkinked import Unkinked
from fitproof.solvers.steps.line_search import ROUNDING, backtrack

# Each step takes a gradient for every column, and the eigenvectors of a dense Hessian.
MOST_COLUMNS = 1000
# Each is a whole convex solve. Newton's method needs far fewer, unless it is creeping.
_STEPS = 200
# As shares of the slope. The first keeps a step within ten times θ's size where nothing bends. The
# least is above the error of a Hessian from differences.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-1, 1e-6


class Sequential(LocalDescent):
    """Each step replaces the smooth terms by a convex quadratic, and their limits by planes.

    Kinked terms and convex constraints stay as they are, so zeros and bounds are exact.
    """

    name = "sequential"
    description = "Newton steps, each a convex program that keeps the constraints"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        too_many = f"there are more than {MOST_COLUMNS} coefficients"
        reason = not_only(program, Curved, "Smooth or indefinite Quadratic")
        for piece in (p for p in budgets(program) if not is_differentiable(p)):
            return reason or f"it does not handle {piece.label}, a sum with a kink"
        return reason or (too_many if program.loss.size > MOST_COLUMNS else None)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        """Descend; or, if a descent's end was not good enough, polish it."""
        near = Unkinked.at(program, start.theta)
        if start.duals is None or near.program.pieces == program.pieces:
            yield from super().run(program, start, tol)
        else:
            end = self.descend(near.program, start.theta, tol)
            yield Offer(self.loss, end.theta, near.whole_duals(end.theta, end.duals))

    def descend(self, program: Program, theta: Floats, tol: float) -> Offer:
        point = Offer(self.loss, self._within_convex(program, theta))
        damping, charges, last = _FIRST_DAMPING, np.zeros(len(program.pieces)), np.inf
        for _ in range(_STEPS):
            value = program.objective(point)
            self.context.record(value)
            if program.violation(point.theta) <= 1e-3:
                refuse_runaway(self.context, theta, point.theta, value)
            if self.context.is_late() or not np.isfinite(value):
                break
            model = ConvexModel.at(program, point, damping)
            if model is None or (full := model.minimum(self.context, point.theta)) is None:
                break
            needed = 1.5 * np.array([dual.multiplier for dual in full.duals or []])
            charges = np.maximum(needed, (charges + needed) / 2)
            size = np.abs((full.theta - point.theta) / lengths(program, point.theta, 1e-3)).max()
            moved, is_whole = self._search(model, point, full, charges)
            damping = max(damping / 10, _LEAST_DAMPING) if is_whole else min(10 * damping, 1e4)
            point = Offer(self.loss, point.theta if moved is None else moved, full.duals)
            if moved is None or size < 1e-13 or last <= size < 1e-6:
                break
            last = size
        return point

    def with_duals(self, program: Program, theta: Floats) -> Point:
        near = Unkinked.at(program, theta)
        model = ConvexModel.at(near.program, self.loss.at(theta), _FIRST_DAMPING)
        full = None if model is None else model.minimum(self.context, theta)
        return Offer(self.loss, theta, near.whole_duals(theta, full.duals if full else None))

    def _within_convex(self, program: Program, theta: Floats) -> Floats:
        """The nearest point that meets the convex constraints. Every step then meets them too."""
        convex, h = convex_part(program), program.penalty
        if convex.violation(theta) <= FEASIBLE:
            return theta
        distance = LeastSquares.of(Design.of(DenseMatrix(np.eye(len(theta)))), -theta, None)
        constraints = tuple(piece for piece in convex.pieces if piece.is_constraint)
        nearest = Program(distance, replace(h, l1=0 * h.l1, l2=0 * h.l2), constraints)
        found = self.context.solve(nearest, theta, refuses=True).point.theta
        for share in (1e-1, 1e-3, 1e-6):  # A function such as w·log(w) has no slope on a bound.
            if _has_slope(program, found):
                break
            lower, upper = ((1 - share) * end + share * theta for end in (h.lower, h.upper))
            inner = replace(nearest.penalty, lower=lower, upper=upper)
            inside = self.context.solve(replace(nearest, penalty=inner), theta)
            found = h.project(inside.point.theta) if np.isfinite(inside.value) else found
        return found

    def _search(
        self, model: ConvexModel, point: Point, full: Point, charges: Floats
    ) -> tuple[Floats | None, bool]:
        """A point towards the model's minimum that is no worse, and whether it is all the way."""
        program, step = model.program, full.theta - point.theta
        start = _merit(program, point.theta, charges)
        sizes = lengths(program, point.theta, 1e-3)
        # A step this short gains less than the convex solvers' own error.
        is_tiny = norm(step) <= 1e-6 * norm(sizes)
        enough = start + ROUNDING * abs(start) + is_tiny * 1e-9 * (abs(start) + model.size)
        if _merit(program, full.theta, charges) <= enough:
            return full.theta, True
        if charges.any():  # Allow for how the limits bend over this step.
            bent = model.minimum(self.context, full.theta)
            if bent is not None and _merit(program, bent.theta, charges) <= enough:
                return bent.theta, True
        found = backtrack(
            lambda length: program.penalty.project(point.theta + length * step),
            lambda theta: _merit(program, theta, charges),
            start,
            first=0.5,
            tries=40,  # By then the step is as small as the convex solvers' own error.
        )
        return (None if found is None else found.trial), False


def _has_slope(program: Program, theta: Floats) -> bool:
    return bool(np.isfinite(np.append(*smooth_part(program, theta))).all())


def _merit(program: Program, theta: Floats, charges: Floats) -> float:
    """The objective, plus a charge on each broken limit that the steps treat as a plane."""
    total = program.objective(program.loss.at(theta))
    for piece, charge in zip(program.pieces, charges, strict=True):
        if piece.limit is not None and isinstance(piece.function, Curved):
            total += charge * np.maximum(piece.level(piece.argument(theta)) - piece.limit, 0)
    return float(total) if total == -np.inf or _has_slope(program, theta) else np.inf
