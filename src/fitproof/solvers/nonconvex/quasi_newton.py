"""Limited-memory BFGS within bounds and under L1, or on orthonormal matrices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.functions.nonconvex import Curved, Stiefel
from fitproof.program.nonconvex import Offer, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_smooth_cost, smooth_part
from fitproof.program.trace_form import TraceForm
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.nonconvex.descent import LocalDescent, refuse_runaway
from fitproof.solvers.steps.lbfgs import InverseHessian
from fitproof.solvers.steps.line_search import ARMIJO, backtrack, is_lower, rise

# A long memory costs a few vector operations a step, and saves calls of the user's function.
_MEMORY = 20
# Only ends a descent that creeps for ever. The judge then says how far it got.
_STEPS = 5000
# A search changes the step by this factor, so its tries span sixty orders of magnitude each way.
_FACTOR, _TRIES = 4.0, 100
# Steps in which neither the value nor the slope reaches a new low, before giving up.
_PATIENCE = 30
_WELL_INSIDE = 1e-3


@dataclass(frozen=True, eq=False)
class _Place:
    """A point with its objective, its gradient, and the slope that is left where it may move."""

    theta: Floats
    value: float
    gradient: Floats
    slope: Floats


class _Probe(NamedTuple):
    """A trial, with the objective's change and the change that the slope promised."""

    end: _Place
    change: float
    promised: float
    is_short: bool

    @classmethod
    def of(cls, start: _Place, end: _Place) -> "_Probe":
        move = end.theta - start.theta
        promised, bend = float(start.slope @ move), float((end.gradient - start.gradient) @ move)
        change = rise(start.value, end.value, promised + bend / 2)
        # Wolfe's condition, at the usual 0.9: the step is short if that much of the slope is left.
        return cls(end, change, promised, bend < -0.1 * promised)


class _WithinBounds:
    """Bounds and L1. A step ends at any bound or zero that it would cross."""

    def __init__(self, program: Program) -> None:
        self.program, self.h = program, replace(program.penalty, l2=0 * program.penalty.l2)

    def at(self, theta: Floats) -> _Place:
        value, gradient = smooth_part(self.program, theta)
        slope = gradient + self.h.nearest_slope(theta, -gradient)
        value += self.h.value(theta)
        is_defined = value == -math.inf or np.isfinite(gradient).all()
        return _Place(theta, value if is_defined else math.nan, gradient, slope)

    def free_part(self, place: _Place) -> Callable[[Floats], Floats] | None:
        """The projection on the directions that may move. None if all may."""
        is_free = self.h.interior(place.theta) | (place.slope != 0)
        return None if is_free.all() else partial(np.multiply, is_free)

    def moved(self, place: _Place, step: Floats) -> _Place:
        theta = self.h.project(place.theta + step)
        side = np.sign(np.where(place.theta == 0, -place.slope, place.theta))
        return self.at(np.where((self.h.l1 > 0) & (theta * side < 0), 0.0, theta))


class _Manifold(_WithinBounds):
    """Orthonormal coefficients after any intercepts. A step ends at its polar factor."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        piece = nonconvex_pieces(program, Stiefel)[0]
        self.region, self.skip = piece.function, program.loss.size - piece.design.shape[0]

    def at(self, theta: Floats) -> _Place:
        theta = np.append(theta[: self.skip], self.region.nearest(theta[self.skip :]))
        place = super().at(theta)
        slope = self.free_part(place)(place.gradient)
        return _Place(theta, place.value, slope, slope)

    def free_part(self, place: _Place) -> Callable[[Floats], Floats]:
        k, W = self.skip, place.theta[self.skip :]
        return lambda v: np.append(v[:k], self.region.tangent(W, v[k:]))


class QuasiNewton(LocalDescent):
    """For smooth terms with L1, a ridge and bounds."""

    name = "quasi_newton"
    description = "limited-memory BFGS steps that stop at bounds and zeros"
    _ground = _WithinBounds

    @classmethod
    def decline(cls, program: Program) -> str | None:
        others = (f"it does not handle {p.label}" for p in program.pieces if not is_smooth_cost(p))
        return not_only(program, Curved, "Smooth or indefinite Quadratic") or next(others, None)

    def descend(self, program: Program, theta: Floats, tol: float) -> Offer:
        ground = self._ground(program)
        place = ground.at(theta)
        memory = InverseHessian(_MEMORY)
        lowest, flattest, idle = math.inf, math.inf, 0
        for count in range(1, _STEPS):
            value, steepness = place.value, norm(place.slope)
            self.context.record(value, steepness)
            refuse_runaway(self.context, theta, place.theta, value)
            idle = 0 if is_lower(value, lowest) or steepness < flattest else idle + 1
            lowest, flattest = min(lowest, value), min(flattest, steepness)
            if not (steepness > 0 and math.isfinite(value)) or idle > _PATIENCE:
                break
            if self.context.is_late():
                break
            # A flat minimum at zero would be followed as far as underflow.
            at = Offer(self.loss, place.theta) if count % _PATIENCE == 0 else None
            if at and self.context.shortfall(program, at, _WELL_INSIDE * tol) <= 1:
                break
            moved = _search(ground, place, _direction(ground, place, memory))
            if moved is None and not memory:
                break
            if moved is None:
                memory.clear()
                continue
            memory.update(step := moved.theta - place.theta, moved.gradient - place.gradient)
            place = moved
            if (np.abs(step) <= 4 * EPS * (np.abs(place.theta) + EPS * norm(theta))).all():
                break
        return Offer(self.loss, place.theta)


class StiefelDescent(QuasiNewton):
    """For smooth terms under `Orthonormal`. A quadratic starts from its eigenvectors."""

    name = "stiefel"
    description = "limited-memory BFGS steps along the orthonormal matrices"
    _ground = _Manifold

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not nonconvex_pieces(program, Stiefel):
            return "there is no Orthonormal"
        if program.penalty.has_l1 or program.penalty.has_bounds:
            return "it does not handle L1 or bounds beside Orthonormal"
        for piece in program.pieces:
            if not (is_smooth_cost(piece) or isinstance(piece.function, Stiefel)):
                return f"it does not handle {piece.label} beside Orthonormal"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        ground = _Manifold(program)
        form = TraceForm.of(program, nonconvex_pieces(program, Stiefel)[0])
        starts = [start.theta, *map(np.ravel, form.starts() if form else [])]
        first = min(map(ground.at, starts), key=lambda place: place.value)
        yield from super().run(program, self.loss.at(first.theta), tol)


def _direction(ground: _WithinBounds, place: _Place, memory: InverseHessian) -> Floats:
    """With no curvature known, a steepest step of a tenth of θ's size."""
    if (way := memory.direction(place.slope, ground.free_part(place))) is not None:
        return way
    way = -place.slope
    return np.asarray(way / np.abs(way).max() * (0.1 * np.abs(place.theta).max() or 1.0))


def _search(ground: _WithinBounds, place: _Place, step: Floats) -> _Place | None:
    """Shorten a step until it gains enough, or lengthen it while the slope stays as steep."""

    def move(length: float) -> _Probe:
        return _Probe.of(place, ground.moved(place, length * step))

    if not np.isfinite(step).all():
        return None
    found = backtrack(
        move,
        lambda trial: trial.change,
        0.0,
        slope=lambda trial: trial.promised,
        shorten=1 / _FACTOR,
        tries=_TRIES,
        line=(place.theta, step),
    )
    if found is None:
        return None
    best, length = found.trial, found.length
    for _ in range(_TRIES - 1 if length == 1 else 0):
        length *= _FACTOR
        if not (best.is_short and np.isfinite(length * step).all()):
            break
        if not (longer := move(length)).change < min(ARMIJO * longer.promised, best.change):
            break
        best = longer
    return best.end
