"""An active-set method on QR factors, for problems too ill-conditioned for a Gram matrix."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import EPS, Floats, Indices
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.solvers.solver import Solver, not_kinked
from fitproof.solvers.steps.line_search import is_lower, objective, search

# Steps that gain only rounding may still swap a column, so a few are allowed in a row.
_IDLE_STEPS = 3
# Each try at freeing a coefficient costs a QR factor. Where the strongest fail, the pull is noise.
_CANDIDATES = 10
# A null direction is known to about half the digits, so a smaller slope along it may be none.
_SLOPE_OF_RAY = 1e-9


class ActiveSet(Solver):
    """Newton steps on the coefficients off their kinks, which come and go one at a time."""

    name = "active_set"
    description = "an active-set Newton method on QR factors: slow, but loses no digits"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        return not_kinked(program) or (None if loss.design.is_factorable else "too many columns")

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        point, idle = self.loss.evaluate_closely(start.theta), 0
        # A backstop against cycling, which lets each coefficient come and go several times.
        for _ in range(100 + 10 * self.loss.size):
            moved = self._step(point, penalty, entering=None)
            if moved is None or not _gains(point, moved, penalty):
                point = moved or point
                moved = self._enter(point, penalty)
            idle = 0 if moved and _gains(point, moved, penalty) else idle + 1
            point = moved or point
            yield point
            if moved is None or idle > _IDLE_STEPS:
                return

    def _enter(self, point: Point, penalty: Separable) -> Point | None:
        """Free a coefficient that is pulled off its kink, trying the most strongly pulled first."""
        pull = penalty.imbalance(point.theta, self._settled_gradient(point, penalty))
        scale = self.loss.norms * self.loss.dual_norm(point.prediction.slope)
        candidates = np.flatnonzero((pull > 4 * EPS * scale) & ~penalty.interior(point.theta))
        for column in candidates[np.argsort(-pull[candidates] / scale[candidates])][:_CANDIDATES]:
            moved = self._step(point, penalty, int(column))
            if moved is not None and moved.theta[column] != point.theta[column]:
                return moved
        return None

    def _settled_gradient(self, point: Point, penalty: Separable) -> Floats:
        """The gradient after a Newton step that is too small for θ's digits to hold."""
        active = np.flatnonzero(penalty.interior(point.theta))
        part, gradient = penalty.take(active), point.gradient[active]
        hessian = self.loss.hessian(point, active)
        slope = gradient + part.nearest_slope(point.theta[active], gradient)
        move = hessian.design.apply(hessian.factor(part.l2).solve(-slope))
        return point.gradient + self.loss.design.adjoint(hessian.curvature.times(move))

    def _step(self, point: Point, penalty: Separable, entering: int | None) -> Point | None:
        active = np.flatnonzero(penalty.interior(point.theta))
        gradient = point.gradient
        pull = -gradient
        if entering is not None:
            active, pull = np.append(active, entering), -self._settled_gradient(point, penalty)
        part, theta = penalty.take(active), point.theta[active]
        bend = part.nearest_slope(theta, pull[active])
        step, is_ray = self._direction(point, active, gradient[active] + bend, bend, part.l2)
        if entering is not None and step[-1] * (pull[entering] - bend[-1]) <= 0:
            return None
        kinks, room = part.next_kinks(theta, step)
        length = room.min(initial=np.inf if is_ray else 1.0)
        if not np.isfinite(length):
            return None
        target = point.theta.copy()
        target[active] = np.where(room <= length, kinks, theta + length * step)
        target = penalty.project(target)
        trial = self.loss.evaluate_closely(target)
        return trial if self.loss.is_quadratic else search(point, trial, penalty)

    def _direction(
        self, point: Point, active: Indices, slope: Floats, bend: Floats, ridge: Floats
    ) -> tuple[Floats, bool]:
        """The Newton step, or else a ray that leaves the loss alone and lowers the penalty."""
        triangle = self.loss.hessian(point, active).factor(ridge)
        for ray in triangle.null_space().T:
            if abs(ray @ bend) > _SLOPE_OF_RAY * (np.abs(ray) @ np.abs(bend)):
                return -np.sign(ray @ bend) * ray, True
        return triangle.solve(-slope), False


def _gains(point: Point, moved: Point, penalty: Separable) -> bool:
    """Whether a step lowered the objective by more than rounding, or met a kink."""
    if (penalty.interior(point.theta) & ~penalty.interior(moved.theta)).any():
        return True
    return is_lower(objective(moved, penalty), objective(point, penalty))
