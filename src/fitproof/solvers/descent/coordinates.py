"""Working-set coordinate descent under proximal Newton."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, norm
from fitproof.operators.curvature import Curvature
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.program.restriction import Restriction
from fitproof.program.separable import Separable
from fitproof.solvers.solver import Solved, Solver, not_kinked
from fitproof.solvers.steps.anderson import Anderson
from fitproof.solvers.steps.column_quadratic import ColumnQuadratic
from fitproof.solvers.steps.gram_quadratic import GramQuadratic
from fitproof.solvers.steps.line_search import is_lower, objective, search
from fitproof.solvers.steps.quadratic import Quadratic
from fitproof.solvers.steps.working_set import forecast, most_wanted, pulled

_STEPS = 300
_GRAM_ALWAYS, _GRAM_AT_MOST = 512, 4096


class CoordinateDescent(Solver):
    """Minimises a quadratic model of the loss on the columns that matter, and repeats.

    The model's curvature is kept for as long as it gives fast progress, also along a path. The
    gradient always comes from the data, so an old model slows the solve but cannot bias it.
    """

    name = "coordinate_descent"
    description = "working-set coordinate descent under proximal Newton"

    def __init__(self, loss: SmoothLoss) -> None:
        super().__init__(loss)
        loss.design.matrix.may_compile = True
        self._part = self._restriction()
        self._model: Quadratic | None = None
        self._age, self._has_ridge = 0, False
        self._forecast = np.empty(0, np.intp)
        self._planned: Sequence[Separable] = ()
        self._latest: Point | None = None
        self._history: list[tuple[Separable, Point]] = []

    def _restriction(self) -> Restriction:
        return Restriction(self.loss)

    @classmethod
    def decline(cls, program: Program) -> str | None:
        design = program.loss.design
        if not (design.matrix.is_explicit or design.is_factorable):
            return "it would make an operator dense"
        return not_kinked(program)

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        self._history = [(program.penalty, point) for program, point in solved]
        penalties = [program.penalty for program in upcoming]
        if self._part.is_whole or not solved:
            return 1
        point = solved[-1][1]
        active = int(np.count_nonzero(point.theta))
        # Least squares pays for a spare column once; other losses pay at every step.
        spare = 200 + (active if self.loss.is_quadratic else active // 8)
        count, self._forecast = forecast(self._history, penalties, spare) or (0, self._forecast[:0])
        self._planned = penalties[:count]
        self._admit(np.append(np.flatnonzero(point.theta), self._forecast))
        return max(count, 1)

    def is_finished(self, program: Program, point: Point, tol: float) -> bool:
        penalty = program.penalty
        if self._part.is_whole:
            return True
        columns, imbalance = pulled(penalty, point.theta, point.gradient)
        allowed = _allowed(point, penalty.l1[columns], self.loss.norms[columns], tol)
        return bool((imbalance <= 4 * allowed)[point.theta[columns] == 0].all())

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        self._has_ridge = penalty.has_l2
        is_retry = any(penalty is earlier for earlier, _ in self._history)
        if not self._part.is_whole:
            wanted = np.flatnonzero(start.theta != 0)
            if is_retry or not any(penalty is planned for planned in self._planned):
                self.loss.norms  # noqa: B018  # Checks the data before any other use.
                wanted = np.append(wanted, most_wanted(penalty, start, self._part.columns))
                # A column that is nearly pulled in stays, so that it does not come and go.
                near = replace(penalty, l1=0.8 * penalty.l1)
                present = self._part.columns
                staying = near.take(present).imbalance(
                    start.theta[present], start.gradient[present]
                )
                wanted = np.append(wanted, present[staying > 0])
            self._admit(wanted)
        part, columns = self._part, self._part.columns
        theta = start.theta if is_retry else self._extrapolate(penalty, start.theta)
        point = self._latest
        if point is None or point.loss is not part.loss or (point.theta != theta[columns]).any():
            point = part.loss.evaluate(theta[columns])
        for reached in self._descend(self._on_columns(penalty), point, tol):
            self._latest, lifted = reached, self._lift(reached)
            yield lifted
        self._history = [*self._history[-64:], (penalty, lifted)]

    def _on_columns(self, penalty: Separable) -> Separable:
        """The penalty on the working set, holding still any column that is only rounding."""
        part, blank = penalty.take(self._part.columns), self.loss.blank[self._part.columns]
        return part.held(blank) if blank.any() else part

    def _lift(self, point: Point) -> Point:
        return self._part.lift(point)

    def _admit(self, wanted: Indices) -> None:
        """Bring these columns into the working set, in place of those that are no longer needed."""
        part = self._part
        new = np.unique(wanted[~np.isin(wanted, part.columns, kind="table")])
        if len(new) == 0:
            return
        needed = np.isin(part.columns, np.append(wanted, self._forecast), kind="table")
        needed[: int(self.loss.design.intercept)] = True
        slots = part.put(new, np.flatnonzero(~needed))
        if self._model is not None and isinstance(self._model, self._model_type()):
            self._model = self._model.change_columns(part.loss.design, slots)
        else:
            self._model = None

    def _model_type(self) -> type[GramQuadratic | ColumnQuadratic]:
        design = self._part.loss.design
        size = design.shape[1]
        # Without a ridge, wide dense data are too ill-conditioned for anything but exact solves.
        is_delicate = not (design.matrix.is_sparse or self._has_ridge)
        affordable = size <= _GRAM_AT_MOST and (is_delicate or size**2 <= 4 * design.matrix.stored)
        if size <= _GRAM_ALWAYS or affordable or not self.loss.is_rowwise:
            return GramQuadratic
        return ColumnQuadratic

    def _refresh(self, curvature: Curvature) -> Quadratic:
        self._model, self._age = None, 0  # Frees the old model first.
        self._model = self._model_type()(self._part.loss.design, curvature)
        return self._model

    def _extrapolate(self, penalty: Separable, theta: Floats) -> Floats:
        """Continue the path's last step, up to any zero or bound in the way."""
        if self.loss.is_quadratic or len(self._history) < 2:
            return theta
        (first, older), (second, newer) = self._history[-2:]
        strengths = first.strength, second.strength, penalty.strength
        if not strengths[0] > strengths[1] > strengths[2] > 0:
            return theta
        ratio = math.log(strengths[2] / strengths[1]) / math.log(strengths[1] / strengths[0])
        guess = theta + min(ratio, 1.5) * (newer.theta - older.theta)
        return penalty.project(np.where(guess * theta > 0, guess, 0.0))

    def _descend(self, penalty: Separable, point: Point, tol: float) -> Iterator[Point]:
        """Proximal Newton on the working set."""
        loss = point.loss
        lengths = self._lengths()
        allowed = _allowed(point, penalty.l1, lengths, tol)
        mixer, model = Anderson(penalty, lengths), self._model
        error = best_error = math.inf
        stalls, stride, fresh = 0, math.inf, False
        for _ in range(_STEPS):
            last_error = error
            error = (penalty.imbalance(point.theta, point.gradient) / allowed).max(initial=0)
            if error <= 1 and (stride <= tol / 10 or model is None or not model.is_delicate):
                break
            stalls = 0 if error < best_error / 2 else stalls + 1
            best_error = min(best_error, error)
            if model is None or (
                not loss.is_quadratic and self._is_worn(model, error / last_error)
            ):
                model, fresh = self._refresh(loss.function.curvature(point.eta)), True
                mixer = Anderson(penalty, lengths)
            target = model.minimize(point.theta, point.gradient, penalty, allowed)
            target = target if fresh else mixer.mix(point.theta, target)
            moved = search(point, self._part.step(point, target), penalty)
            if moved is None and not (fresh or loss.is_quadratic):
                model = None
                continue
            if moved is None:
                break
            if is_lower(objective(moved, penalty), objective(point, penalty)):
                stalls = 0
            stride = _relative(lengths * (moved.theta - point.theta), lengths * moved.theta)
            point, fresh, self._age = moved, loss.is_quadratic, self._age + 1
            allowed = _allowed(point, penalty.l1, lengths, tol)
            if stalls >= 4:
                break
            yield point
        yield point

    def _lengths(self) -> Floats:
        return self._part.whole.norms[self._part.columns]

    def _is_worn(self, model: Quadratic, rate: float) -> bool:
        """Whether new curvature would repay its cost, given the last step's rate of convergence."""
        paid_off = self._age >= model.refresh_cost
        return self._age > 0 and paid_off and (rate > 0.1 or model.refresh_cost < 1)


class GramDescent(CoordinateDescent):
    """Coordinate descent for tall least squares, on a summary that one pass over the data gives."""

    name = "gram_descent"
    description = "coordinate descent on the Gram matrix, with exact solves on the active set"
    loss: LeastSquares
    _strength = 0.0

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        if not (isinstance(loss, LeastSquares) and loss.is_tall):
            return "it is for least squares on many more rows than columns"
        return super().decline(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        model, known, penalty = self._model, self._latest, self._on_columns(program.penalty)
        is_next = program.strength < self._strength and not start.has_gradient
        self._strength = program.strength
        if is_next and model is not None and known is not None and not model.is_delicate:
            # The model is the loss itself, so one solve of it is the whole of a path's step.
            allowed = _allowed(known, penalty.l1, self._lengths(), tol)
            theta = model.minimize(known.theta, known.gradient, penalty, allowed)
            self._latest = known.loss.at(theta)
            yield self._lift(self._latest)
        else:
            yield from super().run(program, start, tol)

    def _restriction(self) -> Restriction:
        return Restriction(self.loss.compressed(), everything=True)

    def _lift(self, point: Point) -> Point:
        return self.loss.at(point.theta)

    def look_ahead(self, solved: Sequence[Solved], upcoming: Sequence[Program]) -> int:
        return len(upcoming)


def _allowed(point: Point, l1: Floats, lengths: Floats, tol: float) -> Floats:
    """The imbalance that leaves both the gap and the coefficients within the tolerance."""
    scale = lengths * point.loss.dual_norm(point.prediction.slope)
    wanted = np.where(l1 > 0, np.minimum(0.6 * l1, scale), 0.01 * scale)
    return np.asarray(np.maximum(tol * wanted, 4 * EPS * scale) + 1e-300)


def _relative(change: Floats, size: Floats) -> float:
    return norm(change) / (norm(size) or 1.0)
