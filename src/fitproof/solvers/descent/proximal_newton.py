"""Proximal Newton on a working set: the one method behind the lasso and the group lasso."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Generic

import numpy as np

from fitproof.arrays import Floats, are_equal, norm
from fitproof.operators.sparse import FEW_STORED
from fitproof.program.point import Iterate, Point, Prediction, SmoothLoss, Trial
from fitproof.program.program import Program
from fitproof.solvers.descent.mixing import Mixer
from fitproof.solvers.descent.working_set import AnyPenalty, WorkingSet, allowed_imbalance
from fitproof.solvers.solver import Solved, Solver
from fitproof.solvers.steps.line_search import is_lower, objective, search
from fitproof.solvers.steps.quadratic import Quadratic

# Only a backstop: the driver runs again while there is a gain.
_STEPS = 300
# Each may double the active units, so these are enough for any problem.
_WIDENINGS = 30
# A slope within this share of its weight shows well enough which units are pulled in.
_ROUGH, _ROUGH_STEPS = 0.1, 2
# After this many steps that neither halve the imbalance nor lower the objective, rounding is left.
_STALLS = 4
# A model is kept while each step gains a digit, and dropped at any cost once one gains under a bit.
_FAST, _SLOW = 0.1, 0.5
# A path bends, so its last step is continued for at most this many of its own lengths.
FURTHEST = 1.5


class ProximalNewton(Solver, Generic[AnyPenalty]):
    """Minimises a quadratic model of the loss on the units that matter, and repeats.

    The model's curvature is kept for as long as it gives fast progress, also along a path. The
    gradient always comes from the data, so a rough model slows the solve but cannot bias it.

    A subclass reads its penalty from a program, and gives the `WorkingSet` for that penalty.
    """

    def __init__(self, loss: SmoothLoss) -> None:
        super().__init__(loss)
        loss.design.matrix.may_compile = True
        self._summary = self._summarise()
        self._set: WorkingSet[AnyPenalty] | None = None
        self._age = 0
        self._planned = 0  # How many more runs the last forecast was for.
        self._latest: Iterate | None = None
        self._history: list[tuple[float, Point]] = []

    @abstractmethod
    def _penalty(self, program: Program) -> AnyPenalty | None:
        """All of a program beside its loss, if it is of this solver's kind."""

    @abstractmethod
    def _new_set(self, penalty: AnyPenalty) -> WorkingSet[AnyPenalty]:
        """An empty working set on the summary, or else on the loss."""

    def _summarise(self) -> SmoothLoss | None:
        """The same loss in fewer rows, to work on in its place."""
        return None

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        self._planned = 0
        if self._summary is not None:
            return len(upcoming)
        self._history = [(program.strength, point) for program, point in solved]
        if self._set is None:
            return 1
        if self._set.part.is_whole:
            return len(upcoming) if self._takes_stretches(self._set) else 1
        before = [(h, point) for program, point in solved if (h := self._penalty(program))]
        count = len(upcoming)
        while count and not self._penalty(upcoming[count - 1]):  # At the end it may vanish.
            count -= 1
        if before and count:
            self._latest = None  # It would keep an earlier copy of the columns.
            penalty_at: Any = lambda k: self._penalty(upcoming[k])  # noqa: E731
            self._planned = self._set.admit_forecast(before, penalty_at, count)
        return max(self._planned, 1)

    def keep_units(self) -> None:
        """Let the next run take in no new unit, nor look for one."""
        self._planned = 1

    def _takes_stretches(self, working: WorkingSet[AnyPenalty]) -> bool:
        """Whether `run_ahead` can solve several penalties together on this set."""
        return False

    def is_finished(self, program: Program, point: Point, tol: float) -> bool:
        working = self._set
        if working is None or working.is_complete or not (penalty := self._penalty(program)):
            return True
        return not working.is_pulled(penalty, point, tol)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = self._penalty(program)
        assert penalty is not None
        if self._set is None or not self._set.suits(penalty):
            self._set, self._history, self._planned = self._new_set(penalty), [], 0
        working = self._set
        if is_planned := self._planned > 0:
            self._planned -= 1  # If a program comes again, the forecast has missed a unit.
            working.admit_active(penalty, start.theta)
        # A pass over sparse data costs less than the digits of a set that is still growing.
        matrix = self.loss.design.matrix
        is_rough = matrix.is_sparse and matrix.stored > FEW_STORED
        is_rough = is_rough and not (is_planned or self._summary or self._history)
        for _ in range(_WIDENINGS):
            working.set_rough(is_rough := is_rough and not working.is_complete)
            aim, steps = (max(tol, _ROUGH), _ROUGH_STEPS) if is_rough else (tol, None)
            if not (is_planned or working.is_complete):
                self._latest = guess = reached = None  # They would keep a copy of the columns.
                working.admit_pulled(penalty, start)
            restricted = working.restricted(penalty)
            guess, self._latest = self._guess(working, restricted, start), None
            for reached in islice(self._descend(working, restricted, guess, aim), steps):
                if reached is not self._latest:
                    self._latest, lifted = reached, working.part.lift(reached)
                    if not (start.has_gradient and are_equal(start.theta, lifted.theta)):
                        start = self.loss.own(lifted)
                yield start
            # While units are still pulled in, the judge would labour over a hopeless gap.
            if is_planned or self._summary or self.is_finished(program, start, aim):
                if not is_rough:
                    break
                is_rough = False
        self._history = [*self._history[-1:], (program.strength, lifted)]

    def _guess(self, working: WorkingSet[AnyPenalty], penalty: AnyPenalty, start: Point) -> Iterate:
        """The point to start from: on a path, the last step continued up to any kink in the way."""
        part, model = working.part, working.model
        theta = start.theta[part.columns]
        is_one_step = self.loss.is_quadratic and model is not None and model.is_exact
        if not is_one_step and (ratio := self._ratio(penalty.strength, start)):
            older, newer = self._history[0][1], self._history[1][1]
            ahead = theta + ratio * (theta - older.theta[part.columns])
            is_linear = self.loss.is_quadratic and older.loss is newer.loss is part.loss
            if is_linear and older.has_gradient and (penalty.project(ahead) == ahead).all():
                return continued(older, newer, ahead, ratio)
            theta = np.where(penalty.interior(theta), penalty.stopped(theta, ahead), theta)
        theta = penalty.project(theta)  # A blank column is held, wherever it started.
        for known in (self._latest, start):
            if known is not None and known.loss is part.loss and are_equal(known.theta, theta):
                return part.loss.completed(known) if known is start else known
        return part.loss.evaluate(theta)

    def _ratio(self, strength: float, start: Point) -> float:
        """The next step of a path as a multiple of the last. Zero if this is no such step."""
        if len(self._history) < 2:
            return 0.0
        (first, _), (second, newer) = self._history
        if not (first > second > strength > 0 and np.array_equal(newer.theta, start.theta)):
            return 0.0
        # A lasso's path is straight in the strength. A fit that can run off follows its logarithm.
        if not self.loss.function.can_escape:
            return min((second - strength) / (first - second), FURTHEST)
        return min(math.log(strength / second) / math.log(second / first), FURTHEST)

    def _descend(
        self, working: WorkingSet[AnyPenalty], penalty: AnyPenalty, point: Iterate, tol: float
    ) -> Iterator[Iterate]:
        loss, slots, model = point.loss, working.slots, working.model
        own, lengths = penalty.take(slots), working.part.norms[slots]
        weights, mixer = working.weights(own), Mixer(own, lengths)
        error = best_error = stride = math.inf
        stalls, wasted, is_fresh = 0, 0.0, loss.is_quadratic
        for _ in range(_STEPS):
            theta, gradient = point.theta[slots], point.gradient[slots]
            allowed = allowed_imbalance(point, weights, lengths, tol)
            last_error, error = error, working.worst(own.imbalance(theta, gradient) / allowed)
            if error <= 1 and (stride <= tol / 10 or model is None or not model.is_delicate):
                break
            stalls = 0 if error < best_error / 2 else stalls + 1
            best_error = min(best_error, error)
            if model is not None and model.wasted and working.turns_exact(wasted):
                model = None
            if model is None or self._is_worn(model, error / last_error):
                model = None  # Frees it before the next is made.
                model = working.refresh(loss.function.curvature(point.eta))
                self._age, is_fresh = 0, True
            found = model.minimize(theta, gradient, own, allowed * model.slack(error))
            target, wasted = point.theta.copy(), wasted + model.wasted
            target[slots] = mixer.mix(theta, found, is_fresh)
            moved = search(point, working.part.step(point, target), penalty)
            if moved is None:
                if is_fresh:
                    break
                model = None
                continue
            if is_lower(objective(moved, penalty), objective(point, penalty)):
                stalls = 0
            if model.is_delicate:
                reached = moved.theta[slots]
                stride = norm(lengths * (reached - theta)) / (norm(lengths * reached) or 1.0)
            point, is_fresh, self._age = moved, loss.is_quadratic, self._age + 1
            if stalls >= _STALLS:
                break
            yield point
        yield point

    def _is_worn(self, model: Quadratic, rate: float) -> bool:
        """Whether new curvature would repay its cost, given the last step's rate of convergence."""
        if self.loss.is_quadratic or self._age == 0:
            return False
        is_paid_off = self._age >= model.refresh_cost
        return rate > _SLOW or (is_paid_off and (rate > _FAST or model.refresh_cost < 1))


def continued(older: Point, newer: Point, theta: Floats, ratio: float) -> Trial:
    """A point of least squares on the line through two others, with no pass over the data."""
    eta = newer.eta + ratio * (newer.eta - older.eta)
    gradient = newer.gradient + ratio * (newer.gradient - older.gradient)
    return Trial(newer.loss.at(theta), gradient, Prediction.of(newer.loss.function, eta))
