"""Working-set block descent under proximal Newton."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, Prediction, SmoothLoss, Trial
from fitproof.program.program import Program
from fitproof.solvers.descent.groups.models import ColumnModel, GramModel, Model
from fitproof.solvers.descent.groups.newton import newton_steps
from fitproof.solvers.descent.groups.sweeps import descend
from fitproof.solvers.descent.groups.working_set import WorkingSet, forecast_groups
from fitproof.solvers.solver import Solved, Solver
from fitproof.solvers.steps.line_search import is_lower, objective, search

_STEPS = 300
_GRAM_ALWAYS, _GRAM_AT_MOST = 400, 2048
_NEWTON_ALWAYS = 128


class BlockDescent(Solver):
    """Minimises a quadratic model of the loss on the groups that matter, and repeats.

    The gradient always comes from the data, so a rough model slows the solve but cannot bias it.
    """

    name = "block_descent"
    description = "working-set descent over whole groups, with Newton steps on the active ones"

    def __init__(self, loss: SmoothLoss) -> None:
        super().__init__(loss)
        loss.design.matrix.may_compile = True
        self._inner = loss.compressed() if isinstance(loss, LeastSquares) and loss.is_tall else loss
        self._set: WorkingSet | None = None
        self._model: Model | None = None
        self._age = 0
        self._planned: list[Program] = []
        self._history: list[tuple[float, Point]] = []

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if Grouped.of(program) is None:
            return "it is for a smooth loss with one GroupL2 or L2 penalty, L1 and ridge"
        return None

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        self._planned = []
        if self._inner is not self.loss:
            return len(upcoming)
        self._history = [(program.strength, point) for program, point in solved]
        before = [(h, point) for program, point in solved if (h := Grouped.of(program))]
        if not before or self._set is None or self._set.part.is_whole:
            return 1
        penalties = [h for program in upcoming if (h := Grouped.of(program))]
        if (plan := forecast_groups(before, penalties)) is None:
            return 1
        self._planned = list(upcoming[: plan[0]])
        self._set.admit(plan[1])
        return plan[0]

    def is_finished(self, program: Program, point: Point, tol: float) -> bool:
        penalty = Grouped.of(program)
        if penalty is None or self._set is None or self._inner is not self.loss:
            return True
        return len(self._set.most_wanted(penalty, point)) == 0

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = Grouped.of(program)
        assert penalty is not None
        if self._set is None or not self._set.suits(penalty):
            self._set, self._model, self._history = WorkingSet(self._inner, penalty), None, []
        groups = self._set
        groups.admit(np.flatnonzero(penalty.lengths(start.theta)))
        if program in self._planned:
            self._planned.remove(program)
        elif self._inner is not self.loss or self._is_small(groups):
            groups.admit(np.arange(len(penalty.factors)))
        else:
            groups.admit(groups.most_wanted(penalty, start))
        for point in self._descend(groups, penalty, self._guess(groups, penalty, start), tol):
            lifted = groups.part.lift(point)
            yield lifted if self._inner is self.loss else self.loss.at(lifted.theta)
        self._history = [*self._history[-1:], (penalty.strength, lifted)]

    def _is_small(self, groups: WorkingSet) -> bool:
        """Whether the Gram matrix of all columns costs less than picking some of them."""
        return groups.part.is_whole and self._wants_gram(self.loss.size)

    def _wants_gram(self, size: int) -> bool:
        per_column = self._inner.design.matrix.stored / self.loss.size
        affordable = size <= max(_GRAM_ALWAYS, min(_GRAM_AT_MOST, per_column / 2))
        return affordable or not self.loss.is_rowwise or self._inner is not self.loss

    def _guess(self, groups: WorkingSet, penalty: Grouped, start: Point) -> Point:
        """The point to start from: on a path, the last step continued."""
        part, theta, ratio = groups.part, start.theta, 0.0
        if len(self._history) == 2:
            (first, older), (second, newer) = self._history
            if first > second > penalty.strength and np.array_equal(newer.theta, theta):
                ratio = min((second - penalty.strength) / (first - second), 1.5)
        if ratio:
            theta = theta + ratio * (theta - older.theta)
            if self.loss.is_quadratic and part.is_whole and older.has_gradient:
                return _continued(older, newer, ratio)
            theta[~penalty.interior(start.theta)] = 0
        kept = np.zeros(len(theta))
        kept[groups.columns] = theta[groups.columns]
        if start.loss is part.loss and np.array_equal(kept, start.theta):
            return start
        return part.loss.evaluate(kept[part.columns])

    def _descend(
        self, groups: WorkingSet, penalty: Grouped, guess: Point, tol: float
    ) -> Iterator[Point]:
        """Proximal Newton on the working set."""
        point, loss, slots = guess, guess.loss, groups.slots
        restricted, own = penalty.take(groups.part.columns), penalty.take(groups.columns)
        error = best_error = math.inf
        stalls, is_fresh = 0, loss.is_quadratic
        for number in range(_STEPS if len(slots) else 0):
            theta, gradient = point.theta[slots], point.gradient[slots]
            allowed = _allowed(point, own, groups, tol)
            last_error, error = error, _worst(own.imbalance(theta, gradient) / allowed, groups)
            if error <= 1 and number:
                break
            stalls = 0 if error < best_error / 2 else stalls + 1
            best_error = min(best_error, error)
            if self._is_worn(error / last_error):
                self._model, is_fresh = None, True
            # Accuracy beyond that of the model is wasted.
            allowed *= max(0.8, error * (1e-9 if loss.is_quadratic else 0.01))
            target = point.theta.copy()
            target[slots] = _minimize(self._current(groups, point), theta, gradient, own, allowed)
            moved = search(point, groups.part.step(point, target), restricted)
            if moved is None:
                if is_fresh:
                    break
                self._model, is_fresh = None, True
                continue
            if is_lower(objective(moved, restricted), objective(point, restricted)):
                stalls = 0
            point, is_fresh, self._age = moved, loss.is_quadratic, self._age + 1
            if stalls >= 4:
                break
            yield point
        yield point

    def _is_worn(self, rate: float) -> bool:
        """Whether new curvature would repay its cost, given the last step's rate of convergence."""
        if self._model is None or self.loss.is_quadratic:
            return False
        return rate > 0.1 and (self._age >= self._model.refresh_cost or rate > 0.5)

    def _current(self, groups: WorkingSet, point: Point) -> Model:
        """The model, made anew if need be, on all of the working set."""
        kind = GramModel if self._wants_gram(len(groups.columns)) else ColumnModel
        if self._model is None or not isinstance(self._model, kind):
            self._model, self._age = kind(point.loss.function.curvature(point.eta)), 0
        self._model.cover(point.loss.design, groups.slots, groups.units, groups.sizes)
        return self._model


def _minimize(
    model: Model, theta: Floats, gradient: Floats, penalty: Grouped, allowed: Floats
) -> Floats:
    """Sweeps find the zeros. A Newton step follows where they are slow or it is cheap."""
    x, is_settled = descend(model, theta, gradient, penalty, allowed)
    if is_settled and not (isinstance(model, GramModel) and np.count_nonzero(x) <= _NEWTON_ALWAYS):
        return x
    return newton_steps(model, x, gradient + model.times(x - theta), penalty)


def _continued(older: Point, newer: Point, ratio: float) -> Trial:
    """A point of least squares on the line through two others, with no pass over the data."""
    point = newer.loss.at(newer.theta + ratio * (newer.theta - older.theta))
    eta = newer.eta + ratio * (newer.eta - older.eta)
    gradient = newer.gradient + ratio * (newer.gradient - older.gradient)
    return Trial(point, gradient, Prediction.of(newer.loss.function, eta))


def _allowed(point: Point, penalty: Grouped, groups: WorkingSet, tol: float) -> Floats:
    """The imbalance that leaves both the gap and the coefficients within the tolerance."""
    reach = groups.part.whole.norms[groups.columns] * point.loss.dual_norm(point.prediction.slope)
    shares = penalty.factors[penalty.groups] / np.sqrt(np.repeat(groups.sizes, groups.sizes))
    weights = penalty.l1 + shares * penalty.scale
    wanted = np.where(weights > 0, np.minimum(1.2 * weights, reach), 0.01 * reach)
    return np.asarray(np.maximum(tol * wanted, 4 * EPS * reach) + 1e-150)


def _worst(errors: Floats, groups: WorkingSet) -> float:
    """The largest root mean square over a block."""
    squares = np.add.reduceat(errors**2, np.cumsum(groups.sizes) - groups.sizes)
    return float(np.sqrt((squares / groups.sizes).max()))
