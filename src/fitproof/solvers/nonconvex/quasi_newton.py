"""Limited-memory BFGS within bounds and under L1, or on orthonormal matrices."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.functions.nonconvex import Curved, Stiefel
from fitproof.program.nonconvex import Offer, pieces_of
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_smooth_cost, smooth_part
from fitproof.program.trace_form import TraceForm
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.nonconvex.descent import LocalDescent, refuse_runaway, rise

_MEMORY, _STEPS = 20, 5000
# Steps in which neither the value nor the slope reaches a new low, before giving up.
_PATIENCE = 30


@dataclass(frozen=True, eq=False)
class _Place:
    """A point with its objective, its gradient, and the slope that is left where it may move."""

    theta: Floats
    value: float
    gradient: Floats
    slope: Floats


class _Box:
    """Bounds and L1. A step ends at any bound or zero that it would cross."""

    def __init__(self, program: Program) -> None:
        self.program, self.h = program, replace(program.penalty, l2=0 * program.penalty.l2)

    def at(self, theta: Floats) -> _Place:
        value, gradient = smooth_part(self.program, theta)
        slope = gradient + self.h.nearest_slope(theta, -gradient)
        value += self.h.value(theta)
        is_defined = value == -math.inf or np.isfinite(gradient).all()
        return _Place(theta, value if is_defined else math.nan, gradient, slope)

    def along(self, place: _Place, v: Floats) -> Floats:
        """The part of v, or of each of its rows, that is free to move."""
        return np.asarray(v * (self.h.interior(place.theta) | (place.slope != 0)))

    def moved(self, place: _Place, step: Floats) -> _Place:
        theta = self.h.project(place.theta + step)
        side = np.sign(np.where(place.theta == 0, -place.slope, place.theta))
        return self.at(np.where((self.h.l1 > 0) & (theta * side < 0), 0.0, theta))


class _Manifold(_Box):
    """Orthonormal coefficients after any intercepts. A step ends at its polar factor."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        piece = pieces_of(program, Stiefel)[0]
        self.region, self.skip = piece.function, program.loss.size - piece.design.shape[0]

    def at(self, theta: Floats) -> _Place:
        theta = np.append(theta[: self.skip], self.region.nearest(theta[self.skip :]))
        place = super().at(theta)
        slope = self.along(place, place.gradient)
        return _Place(theta, place.value, slope, slope)

    def along(self, place: _Place, v: Floats) -> Floats:
        k = self.skip
        return np.append(v[:k], self.region.tangent(place.theta[k:], v[k:]))


class QuasiNewton(LocalDescent):
    """For smooth terms with L1, a ridge and bounds."""

    name = "quasi_newton"
    description = "limited-memory BFGS steps that stop at bounds and zeros"
    _ground = _Box

    @classmethod
    def decline(cls, program: Program) -> str | None:
        others = (f"it does not handle {p.label}" for p in program.pieces if not is_smooth_cost(p))
        return not_only(program, Curved, "Smooth or indefinite Quadratic") or next(others, None)

    def descend(self, program: Program, theta: Floats, tol: float) -> Offer:
        ground = self._ground(program)
        place = ground.at(theta)
        pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        lowest, flattest, idle = math.inf, math.inf, 0
        for _ in range(_STEPS):
            value, steepness = place.value, norm(place.slope)
            self.context.record(value, steepness)
            refuse_runaway(self.context, theta, place.theta, value)
            idle = 0 if value < lowest - 1e-13 * abs(value) or steepness < flattest else idle + 1
            lowest, flattest = min(lowest, value), min(flattest, steepness)
            if not (steepness > 0 and math.isfinite(value)) or idle > _PATIENCE:
                break
            if self.context.is_late():
                break
            moved = _search(ground, place, _direction(ground, place, pairs))
            if moved is None and not pairs:
                break
            if moved is None:
                pairs.clear()
                continue
            pairs.append((moved.theta - place.theta, moved.gradient - place.gradient))
            place = moved
            if (np.abs(pairs[-1][0]) <= 4 * EPS * (np.abs(place.theta) + EPS * norm(theta))).all():
                break
        return Offer(self.loss, place.theta)


class StiefelDescent(QuasiNewton):
    """For smooth terms under `Orthonormal`. A quadratic starts from its eigenvectors."""

    name = "stiefel"
    description = "limited-memory BFGS steps along the orthonormal matrices"
    _ground = _Manifold

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if not pieces_of(program, Stiefel):
            return "there is no Orthonormal"
        if program.penalty.has_l1 or program.penalty.has_bounds:
            return "it does not handle L1 or bounds beside Orthonormal"
        for piece in program.pieces:
            if not (is_smooth_cost(piece) or isinstance(piece.function, Stiefel)):
                return f"it does not handle {piece.label} beside Orthonormal"
        return None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        ground = _Manifold(program)
        form = TraceForm.of(program, pieces_of(program, Stiefel)[0])
        starts = [start.theta, *map(np.ravel, form.starts() if form else [])]
        first = min(map(ground.at, starts), key=lambda place: place.value)
        yield from super().run(program, self.loss.at(first.theta), tol)


def _direction(ground: _Box, place: _Place, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, over the remembered steps along which the objective bent upwards."""
    moves = [(ground.along(place, s), ground.along(place, y)) for s, y in pairs]
    moves = [(s, y) for s, y in moves if s @ y > EPS * norm(s) * norm(y) > 0]
    way, shares = -place.slope, []
    if not moves:
        return np.asarray(way / np.abs(way).max() * (0.1 * np.abs(place.theta).max() or 1.0))
    for s, y in reversed(moves):
        shares.append(s @ way / (s @ y))
        way = way - shares[-1] * y
    s, y = moves[-1]
    way *= s @ y / (y @ y)
    for (s, y), share in zip(moves, reversed(shares), strict=True):
        way += (share - y @ way / (s @ y)) * s
    return way


def _search(ground: _Box, place: _Place, step: Floats) -> _Place | None:
    """Shorten a step until it gains enough, or lengthen it while the slope stays as steep."""
    best, least, is_shortened = None, 0.0, False
    for _ in range(100):
        if not np.isfinite(step).all():
            break
        trial = ground.moved(place, step)
        move = trial.theta - place.theta
        promised, bend = float(place.slope @ move), float((trial.gradient - place.gradient) @ move)
        change = rise(place.value, trial.value, promised + bend / 2)
        if change < min(1e-4 * promised, least):
            best, least = trial, change
            if is_shortened or not bend < -0.1 * promised:
                break
            step = 4 * step
        elif best is not None or (np.abs(step) <= EPS * np.abs(place.theta)).all():
            break
        else:
            step, is_shortened = step / 4, True
    return best
