"""Damped Newton, for a smooth loss with at most a ridge penalty."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fitproof.arrays import Floats, largest, norm, some
from fitproof.errors import InputError
from fitproof.functions.kinked import Piecewise
from fitproof.functions.smooth import RowSum
from fitproof.lazy import lazy
from fitproof.operators.dense import DenseMatrix, repays_compiling
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Product
from fitproof.operators.replicated import Replicated
from fitproof.operators.triangular import CholeskyFactor
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.program.summed import summed
from fitproof.solvers.smooth.ridged import products_allowed, swept, truncated_steps
from fitproof.solvers.smooth.whole_steps import whole_steps
from fitproof.solvers.solver import Solver, not_smooth
from fitproof.solvers.steps.lbfgs import InverseHessian
from fitproof.solvers.steps.line_search import objective, search

# Far more than Newton's method needs, unless there is no optimum to find.
_STEPS = 200
# Below this many multiplications, a new Hessian costs less than deciding to keep the old one.
_CHEAP_HESSIAN = 1e7
# Below this many, a Hessian is formed whole sooner than a factor is eliminated from it.
_SMALL_HESSIAN = 2e6
# With so few entries a row, a Hessian costs no more than the loss itself.
_NARROW = 8
# While each row bends by this share of the most, none is running off, or lost in rounding.
_EVEN = 1e-4
# All the sample's steps then cost about one Hessian on all rows. With 25 rows a column, its own
# Hessian is right to about two fifths, so that its steps still gain.
_SAMPLE_STRIDE, _SAMPLE_DEPTH = 16, 25
# A Hessian says little of a point whose predictions have moved by this share of the loss's unit.
_NEAR = 0.2
# A step fell short if this share of its first slope is left. On an exponential tail, 1/e is.
_SHORT = 0.2
# A dense Hessian costs a pass over the data for this many columns. The cap is for time limits.
_COLUMNS_A_PASS, _MOST_PASSES = 40, 10


class Newton(Solver):
    """Newton steps with a line search.

    On large data it starts from a sample, and reuses Hessians.
    """

    name = "newton"
    description = "damped Newton steps"
    _proved: Separable | None = None
    _may_sweep = True

    @classmethod
    def decline(cls, program: Program) -> str | None:
        return not_smooth(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        loss = self.loss
        data, copies = loss.design.matrix, 1
        if isinstance(data, Replicated):
            copies, data = data.count, data.base.matrix
        data.may_compile |= repays_compiling(data, copies)
        if self._may_sweep and penalty is not self._proved:
            start, self._may_sweep = yield from swept(start, penalty, tol)
            if self._may_sweep:
                self._proved = penalty
                yield start
                return
        point = start if start.has_gradient else None
        if point is None and (found := self._unguarded(penalty, start, tol)):
            yield found
            return
        if point is None and self._is_costly and not some(start.theta[1:]):
            point = self._from_sample(penalty, start)
        point = point or self._from_level(penalty, loss.completed(start))
        # If the judge has sent a point back, only exact steps can do more for it.
        if penalty is not self._proved and (products := products_allowed(loss, penalty, point)):
            point, is_proved = yield from truncated_steps(point, penalty, tol, products)
            if is_proved:
                self._proved = penalty
                yield point
                return
        yield from self._iterate(penalty, point, tol)

    def _iterate(self, penalty: Separable, point: Point, tol: float) -> Iterator[Point]:
        loss, hessian, shown = self.loss, None, None
        # Steps are measured by their largest change to a prediction.
        stride, decrement, drift = math.inf, math.inf, math.inf
        for _ in range(_STEPS):
            gradient, rate = point.gradient, math.inf
            if penalty.has_l2:
                gradient = gradient + penalty.l2 * point.theta
            if hessian is not None and hessian.is_direct and stride < _NEAR:
                step = self._step(hessian, gradient, penalty)
                rate = math.sqrt(max(-float(gradient.dot(step)), 0) / decrement)
                if stride * max(rate, stride) <= tol:
                    break
            # An old Hessian serves while each step still gains over a digit.
            if hessian is None or not (self._is_costly and rate < 0.05 and drift < _NEAR):
                hessian, drift = loss.hessian(point), 0.0
                step = self._step(hessian, gradient, penalty)
            previous, decrement = decrement, -float(gradient.dot(step))
            stalled = decrement > 0.5 * previous and stride < 1e-4 and drift == 0
            moved = (
                None
                if stalled or not decrement > 0
                else search(point, loss.evaluate(point.theta + step), penalty)
            )
            if moved is None:
                break
            stride = largest(np.abs(moved.eta - point.eta)) / self._unit(point)
            is_far = stride > 1 and not loss.is_quadratic  # The next Hessian would not last either.
            if is_far and not self._is_costly:
                moved = self._lengthened(penalty, point, moved, gradient)
            point, drift = moved, drift + stride
            point.hessian = hessian
            yield (shown := point)
            is_exact_fit = loss.is_quadratic and objective(point, penalty) <= loss.rounding(point)
            if stride <= tol / 10 or is_exact_fit:
                break
            if is_far and self._hessian_passes > 2 and self._is_costly and hessian.is_direct:
                yield (point := self._approach(penalty, point, hessian.factor(penalty.l2).solve))
        if hessian is not None and hessian.is_direct and len(hessian.factor(penalty.l2).redundant):
            factor = loss.plain_hessian(np.arange(loss.size)).factor(penalty.l2)
            point = loss.evaluate(factor.shortest(point.theta, int(loss.design.intercept)))
        if point is not shown:
            yield point

    def _lengthened(self, penalty: Separable, point: Point, moved: Point, slope: Floats) -> Point:
        """Along a tail that flattens, a step falls short. One pass then saves a Hessian."""
        step = moved.theta - point.theta
        before = float(slope.dot(step))
        after = float(step.dot(moved.gradient + penalty.l2 * moved.theta))
        if not before / 2 < after < _SHORT * before:
            return moved
        # The slope goes on flattening, so its zero is about twice as far as a secant's.
        further = self.loss.evaluate(moved.theta + (2 * after / (before - after)) * step)
        return further if objective(further, penalty) < objective(moved, penalty) else moved

    def _unit(self, point: Point) -> float:
        if self.loss.is_quadratic or math.isinf(self.loss.function.unit):
            return float(np.abs(point.eta).max()) or 1.0
        return self.loss.function.unit

    @lazy
    def _is_costly(self) -> bool:
        return self.loss.design.matrix.stored * self.loss.size > _CHEAP_HESSIAN

    @staticmethod
    def _step(hessian: Hessian, gradient: Floats, penalty: Separable) -> Floats:
        if hessian.is_direct:
            return hessian.factor(penalty.l2).solve(-gradient)
        # Scaling would tilt the answer within the null space that a lack of ridge can leave.
        scale = penalty.has_l2 or hessian.design.shape[0] >= len(gradient)
        lengths = np.sqrt(hessian.diagonal + penalty.l2)
        cosines = np.divide(gradient, lengths, out=np.zeros_like(gradient), where=lengths > 0)
        enough = 1e-3 * lengths * norm(cosines) / math.sqrt(len(gradient))
        return hessian.iterate(-gradient, penalty.l2, enough, limit=500, scale=scale).direction

    def _known_factor(self, penalty: Separable) -> CholeskyFactor | None:
        """That of the plain Gram matrix, if a search for redundant columns has formed it."""
        loss = self.loss
        is_of_use = loss.knows_gram and not penalty.has_l2 and loss.whole_hessian.is_direct
        return loss.whole_hessian.factor() if is_of_use else None

    def _from_level(self, penalty: Separable, origin: Point) -> Point:
        """Where all rows bend alike, the first step can use a Gram matrix that is known already."""
        loss = self.loss
        is_level = loss.design.intercept and loss.offset is None and not some(origin.theta[1:])
        if not is_level or (factor := self._known_factor(penalty)) is None:
            return origin
        step = factor.solve(origin.gradient) / loss.stiffness(origin)
        return search(origin, loss.evaluate(origin.theta - step), penalty) or origin

    def _unguarded(self, penalty: Separable, start: Point, tol: float) -> Point | None:
        """Whole steps to the end, where a known factor shows that the columns are plain."""
        loss, function, design = self.loss, self.loss.function, self.loss.design
        is_cheap = not self._is_costly or design.matrix.stored <= _NARROW * design.shape[0]
        if not (is_cheap and isinstance(function, RowSum) and math.isfinite(function.unit)):
            return None
        if (factor := self._known_factor(penalty)) is None or not factor.from_gram:
            return None
        is_small = design.shape[0] * loss.size**2 <= _SMALL_HESSIAN
        if not is_small and loss.whole_hessian.split is not None:
            return None
        eta = start.eta if start.has_prediction else loss.predictors(start.theta)
        if (found := whole_steps(function, design, start.theta, eta, tol)) is None:
            return None
        point, bends = loss.evaluate(found[0]), found[1]
        if _EVEN * largest(bends) < bends.item(bends.argmin()):
            point.hessian = loss.whole_hessian  # The judge needs no new factor.
        return point if math.isfinite(point.value) else None

    def _from_sample(self, penalty: Separable, origin: Point) -> Point | None:
        """Fit every sixteenth row, then take some steps on all rows with that fit's Hessian."""
        loss, n = self.loss, self.loss.design.shape[0]
        if not (loss.function.can_sample and n >= _SAMPLE_DEPTH * _SAMPLE_STRIDE * loss.size):
            return None
        sample = loss.rows(slice(None, None, _SAMPLE_STRIDE)).contiguous()
        sample.design.matrix.may_compile = loss.design.matrix.may_compile
        lighter = replace(penalty, l2=penalty.l2 / _SAMPLE_STRIDE)
        try:
            points = list(
                islice(
                    Newton(sample).run(Program(sample, lighter), sample.at(origin.theta), 1e-2), 15
                )
            )
        except InputError:  # The whole data will raise it again, with the right row.
            return None
        hessian = points[-1].hessian
        if len(points) == 15 or hessian is None or not hessian.factor(lighter.l2).from_gram:
            return None
        point = loss.evaluate(points[-1].theta)
        if not point.value <= 2 * _SAMPLE_STRIDE * objective(points[-1], lighter):
            return None
        factor = hessian.factor(lighter.l2)
        return self._approach(penalty, point, lambda slope: factor.solve(slope / _SAMPLE_STRIDE))

    def _approach(self, penalty: Separable, point: Point, inverse: Product) -> Point:
        """Quasi-Newton steps from a rough inverse Hessian, to where one exact Hessian will last."""
        memory = InverseHessian(most := 2 + int(2 * self._hessian_passes), inverse)
        gradient = point.gradient + penalty.l2 * point.theta
        for _ in range(most):
            if (step := memory.direction(gradient)) is None:
                step = inverse(-gradient)
            if (moved := search(point, self.loss.evaluate(point.theta + step), penalty)) is None:
                break
            before, gradient = gradient, moved.gradient + penalty.l2 * moved.theta
            memory.update(moved.theta - point.theta, gradient - before)
            stride, point = np.abs(moved.eta - point.eta).max() / self._unit(point), moved
            if stride < _NEAR:
                break
        return point

    @property
    def _hessian_passes(self) -> float:
        """What a Hessian costs, in passes over the data."""
        is_dense = isinstance(self.loss.design.matrix, DenseMatrix)
        return min(self.loss.size / _COLUMNS_A_PASS, _MOST_PASSES) if is_dense else 0.0


class SmoothSum(Solver):
    """For a ridge under a transform, a quadratic and a linear cost, or losses of several kinds."""

    name = "newton_sum"
    description = "damped Newton steps on a sum of smooth terms"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        for piece in program.pieces:
            is_linear = isinstance(piece.function, Piecewise) and piece.function.is_linear
            if piece.limit is not None or not (piece.is_smooth or is_linear):
                return f"it does not handle {piece.label}"
        if not program.pieces:
            return "there is only one smooth term"
        penalty = program.penalty
        return not_smooth(program) if penalty.has_l1 or penalty.has_bounds else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        whole = summed(program, start)
        for point in Newton(whole.loss).run(Program(whole.loss, program.penalty), whole, tol):
            yield program.loss.at(point.theta)
