"""A smooth loss against an L1 or L2 penalty, one of them held below a limit.

The answer lies on the path of loss + weight·penalty, so it is a search for that weight.
"""

import math
from collections.abc import Generator, Iterator

import numpy as np

from fitproof.arrays import Floats, are_equal
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.solvers.descent.constrained_form import ConstrainedForm, constrained_form, dual_of
from fitproof.solvers.descent.coordinates import CoordinateDescent, GramDescent
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.smooth.row_space import RowSpace
from fitproof.solvers.solver import Clue, Solver
from fitproof.solvers.steps.line_search import is_lower

_PENALISED: tuple[type[Solver], ...] = (
    RowSpace,
    DirectLeastSquares,
    Newton,
    GramDescent,
    CoordinateDescent,
)
# Backstops. Bisection alone would exhaust a weight's digits sooner, and a run doubles its columns.
_SEARCH_STEPS, _RUNS = 100, 50
# A search that takes more tries than this within its bracket probably lacks a column.
_ROUGH = 10
_STALLED = 0.01
# The limit must be met to nine digits, and the secant takes differences of the inner answers.
_INNER_TOL = 1e-12
# Shares of the strongest weight. Below the first, the limit may never bind, so the path's end is
# tried. Below the second, the penalty is lost in the gradient's rounding.
_WEAK, _VANISHED = 1e-3, 1e-14
# Rounding, grown by a solve: in a coefficient beside the largest, and in the loss of an exact fit.
_LEFTOVER, _EXACT_FIT = 1e-11, 1e4


class WeightSearch(Solver):
    """Secant steps on the weight.

    For the lasso they are exact once they reach the last linear piece.
    """

    name = "weight_search"
    description = "a search for the equivalent penalty weight, with an exact finish"

    def __init__(self, loss: SmoothLoss) -> None:
        super().__init__(loss)
        self._inner: dict[type[Solver], Solver] = {}

    @classmethod
    def decline(cls, program: Program) -> str | None:
        form = constrained_form(program)
        if form is None:
            return "it is for a smooth loss and an L1 or L2 term, one under a limit"
        reasons = [kind.decline(form.at(1.0)) for kind in _PENALISED]
        return reasons[-1] if all(reasons) else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        form, self._inner = constrained_form(program), {}
        assert form is not None
        search, before = self._search(form, start.theta), math.inf
        try:
            while True:
                point = next(search)
                if form.limits_loss and _has_stalled(before, point.value, form.limit):
                    duals = [Dual(point.prediction.slope, 1.0)] * len(program.pieces)
                    self.context.refuse_if_shown(program, Clue(duals))
                before = point.value
                yield program.loss.at(point.theta)
        except StopIteration as stop:
            weight, point, slope = stop.value
        answer = point if point.loss is program.loss else program.loss.at(point.theta)
        answer.duals = [dual_of(piece, form, weight, point, slope) for piece in program.pieces]
        yield answer

    def _solve(self, program: Program, point: Point, is_rough: bool = False) -> Point:
        """A rough solve keeps to the columns in hand, and so does not read the data."""
        if are_equal(program.penalty.lower, program.penalty.upper):
            return program.loss.completed(point)
        kind = next(kind for kind in _PENALISED if kind.decline(program) is None)
        solver = self._inner[kind] = self._inner.get(kind) or kind(program.loss)
        if is_rough and isinstance(solver, CoordinateDescent):
            solver.keep_units()
            return [*solver.run(program, point, _INNER_TOL)][-1]
        for _ in range(_RUNS):
            before = program.objective(point)
            *_, point = solver.run(program, point, _INNER_TOL)
            # A pull within the nine digits that the limit is met to is not worth another run.
            if solver.is_finished(program, point, 1e3 * _INNER_TOL):
                break
            if not is_lower(program.objective(point), before):
                break
        return point

    def _search(
        self, form: ConstrainedForm, theta: Floats
    ) -> Generator[Point, None, tuple[float, Point, Floats]]:
        """Gives the weight, the point, and the loss's slope that goes with that weight."""
        varied, loss = form.varied, form.loss
        held = Program(loss, form.fixed.held((varied.l1 > 0) | (varied.l2 > 0)))
        point = self._solve(held, loss.at(held.penalty.project(theta)))
        first = weight = _strongest(form, point)
        if weight == 0 or (form.limits_loss and point.value <= form.limit):
            return math.inf if form.limits_loss else 0.0, point, point.prediction.slope
        # A lasso's L1 norm is piecewise linear in the weight, and its squared error in the square.
        power = 2 if form.limits_loss else 1
        tried = [(weight**power, form.level(point) - form.limit)] * varied.has_l1
        # Once the weight is bracketed the columns seldom change, so only the last try looks.
        is_bracketed, before_rough = False, None
        for _ in range(_SEARCH_STEPS):
            weight = _next_try(tried, form.limits_loss, first**power) ** (1 / power)
            point = self._solve(form.at(weight), point, is_rough=before_rough is not None)
            yield point
            tried.append((weight**power, form.level(point) - form.limit))
            is_last = _is_last(tried, form.limit)
            if before_rough is not None and (is_last or len(tried) > len(before_rough) + _ROUGH):
                point, tried, before_rough = self._solve(form.at(weight), point), before_rough, None
                tried.append((weight**power, form.level(point) - form.limit))
                is_last = _is_last(tried[-1:], form.limit)
            if is_last:
                break
            if not is_bracketed and len({miss > 0 for _, miss in tried}) > 1:
                is_bracketed, before_rough = True, tried.copy()
            is_near_zero = weight < (first if form.limit == 0 else _WEAK * first)
            if is_near_zero and not is_bracketed:
                exact = _without_penalty(form, point, weight)
                if exact is not None:
                    return weight * form.limits_loss, exact, point.prediction.slope
                if weight < _VANISHED * first:
                    point = point if form.limits_loss else self._solve(form.at(0.0), point)
                    return weight * form.limits_loss, point, point.prediction.slope
        return weight, point, point.prediction.slope


def _has_stalled(before: float, loss: float, limit: float) -> bool:
    """Whether a weaker penalty has brought the loss hardly any nearer to its limit."""
    return 0 < before - loss < _STALLED * (loss - limit)


def _is_last(tried: list[tuple[float, float]], limit: float) -> bool:
    return abs(tried[-1][1]) <= _INNER_TOL * limit or tried[-1][0] in dict(tried[:-1])


def _strongest(form: ConstrainedForm, point: Point) -> float:
    """The weight at which an L1 penalty leaves nothing, or at which a ridge halves the fit."""
    varied, pull = form.varied, form.fixed.imbalance(point.theta, point.gradient)
    if varied.has_l1:
        return float((pull[varied.l1 > 0] / varied.l1[varied.l1 > 0]).max())
    ridged = varied.l2 > 0
    bends = form.loss.stiffness(point) * form.loss.norms[ridged] ** 2
    return float((bends / varied.l2[ridged]).max())


def _next_try(tried: list[tuple[float, float]], rises: bool, first: float) -> float:
    """The secant's root, unless it leaves the bracket or falls too far for a warm start."""
    if not tried:
        return first
    too_high = [at for at, miss in tried if (miss > 0) == rises]
    low = max((at for at, miss in tried if (miss > 0) != rises), default=0.0)
    high = min(too_high, default=math.inf)
    (a, miss_a), (b, miss_b) = tried[-2:][0], tried[-1]
    root = b - miss_b * (b - a) / (miss_b - miss_a) if miss_a != miss_b else -1.0
    if low == 0:
        # The weight falls about threefold at first (where it rises, this is its square).
        warm = high * (0.1 if rises else 0.3) ** max(1, len(tried) / 4)
        return max(root if root < high else 0, warm)
    if math.isinf(high):
        return 10 * low
    is_slow = len(tried) > 3 and abs(miss_b) > 0.5 * abs(tried[-3][1])
    return root if low < root < high and not is_slow else math.sqrt(low * high)


def _without_penalty(form: ConstrainedForm, point: Point, weight: float) -> Point | None:
    """Follow a least-squares path to a weight of zero, if this last piece ends in an exact fit."""
    loss, penalty = form.loss, form.at(weight).penalty
    if not loss.is_quadratic or form.fixed.has_l1 or form.fixed.has_l2 or not form.varied.has_l1:
        return None
    end = point
    for _ in range(2):  # The second round leaves out what the first brought to zero.
        active, theta = np.flatnonzero(penalty.interior(end.theta)), end.theta.copy()
        hessian = loss.hessian(end, active)
        for _ in range(2):
            gradient = hessian.design.adjoint(loss.at(theta).prediction.slope)
            theta[active] -= hessian.solve(gradient, np.zeros(len(active))).direction
        sizes = loss.norms * np.abs(theta)
        theta[(sizes < _LEFTOVER * sizes.max()) & (penalty.l1 > 0)] = 0
        end = loss.at(theta)
    changes_sign = ((end.theta * point.theta < 0) & (penalty.l1 > 0)).any()
    leaves_bounds = (penalty.project(end.theta) != end.theta).any()
    if changes_sign or leaves_bounds or not end.value <= _EXACT_FIT * loss.rounding(end):
        return None
    meets_limit = form.limit == 0 or (not form.limits_loss and form.level(end) <= form.limit)
    return end if meets_limit else None
