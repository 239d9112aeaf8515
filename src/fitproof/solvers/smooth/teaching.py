"""The textbook methods for smooth problems, to be compared. Each runs only when it is named.

They work on the objective and the coefficients as the user wrote them, with no preconditioning.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from fitproof.arrays import Floats, norm, number
from fitproof.errors import InputError
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_smooth_cost, smooth_part
from fitproof.solvers.nonconvex.descent import refuse_runaway
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.line_search import backtrack, rise

# Enough to show a slow method's pace, in seconds on a small problem.
ITERATIONS = 10_000
# A fixed step that has made the gradient this many times as long will not recover.
_DIVERGED = 1e12
# A descent still going after this many steps is checked, once, for an objective without a floor.
_SUSPICIOUS_STEPS = 50
# BFGS keeps a p × p matrix, and SciPy multiplies two of them at every step.
_MOST_BFGS_COLUMNS = 2000
# Armijo's share. A small one would pass steps that cross the valley and land nearly as high.
_SHARE_OF_PROMISE = 0.3
# Nothing is rescaled, so the first step can be wrong by as many halvings as a double has.
_EVERY_EXPONENT = 2100


@dataclass(frozen=True)
class GradientDescent:
    """The options of gradient descent, w ← w - step/(1 + decay·k)·∇f(w), for `solver=`.

    Parameters
    ----------
    step : float, optional
        By default each step is searched for: twice the last, halved until it gains enough.
    decay : float
        Zero keeps the step fixed.
    iterations : int
        The most steps to take.
    """

    step: float | None = None
    decay: float = 0.0
    iterations: int = ITERATIONS

    def __post_init__(self) -> None:
        if self.step is not None:
            number(self.step, "step", positive=True)
        if number(self.decay, "decay") and self.step is None:
            raise InputError("decay needs a step to start from. Give step= as well.")
        if not isinstance(self.iterations, Integral) or self.iterations < 1:
            raise InputError(f"iterations must be a whole number above 0, not {self.iterations!r}.")

    def __str__(self) -> str:
        step = "searched step" if self.step is None else f"step {self.step:g}"
        return f"gradient_descent, {step}" + f", decay {self.decay:g}" * bool(self.decay)


@dataclass(frozen=True, eq=False)
class _Visit:
    """A move from the start in the user's coordinates, with θ and the user's objective there."""

    move: Floats
    theta: Floats
    value: float
    gradient: Floats

    def rise_to(self, other: "_Visit") -> float:
        by_slopes = float((self.gradient + other.gradient) @ (other.move - self.move)) / 2
        return rise(self.value, other.value, by_slopes)


class Textbook(Solver):
    """Runs until the gradient has fallen by `tol`, and again if the certificate asks for more."""

    takes_nonconvex, keeps_history, must_be_named = True, True, True
    runs = 5
    _taken = 0

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if program.penalty.has_l1 or program.penalty.has_bounds:
            return "it does not handle L1 or bounds"
        others = (piece.label for piece in program.pieces if not is_smooth_cost(piece))
        return next((f"it does not handle {label}" for label in others), None)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        if getattr(self, "_program", None) is not program:
            self._program, self._taken, self.excuse = program, 0, ""
        self._start = start.theta
        first = self._best = self._visit(0 * start.theta)
        if not self._taken:
            self._record(first)
        if first.gradient.any() and not self.excuse:
            self._descend(first, tol * norm(first.gradient))
        yield self.loss.at(self._best.theta)

    @abstractmethod
    def _descend(self, first: _Visit, enough: float) -> None:
        """Pass each iterate to `_goes_on` until it says no, or the gradient is within `enough`."""

    def _visit(self, move: Floats) -> _Visit:
        shift, k = self.context.layout.shift, self.context.layout.count
        theta = self._start + np.append(move[:k] + shift @ move[k:], move[k:])
        value, gradient = smooth_part(self._program, theta)
        gradient[k:] += gradient[:k] @ shift
        return _Visit(move, theta, self.context.weight * value, self.context.weight * gradient)

    def _record(self, visit: _Visit) -> None:
        self.context.record(
            visit.value / self.context.weight, norm(visit.gradient) / self.context.weight
        )

    def _goes_on(self, visit: _Visit, iterations: int = ITERATIONS) -> bool:
        self._record(visit)
        self._taken += 1
        if self._best.rise_to(visit) <= 0:
            self._best = visit
            refuse_runaway(
                self.context, self._start, visit.theta, visit.value / self.context.weight
            )
        if self._taken == _SUSPICIOUS_STEPS:
            self._refuse_if_endless()
        if self._taken >= iterations:
            self.excuse = f"its {iterations} iterations were used up"
        return not (self.excuse or self.context.is_late())

    def _refuse_if_endless(self) -> None:
        """Steps of a limited length never get far enough to tell, so look along their way."""
        here = self._best
        while (there := self._visit(4 * here.move)).value < here.value:
            refuse_runaway(
                self.context, self._start, there.theta, there.value / self.context.weight
            )
            here = there


class SteepestDescent(Textbook):
    name = "gradient_descent"
    description = "steps against the gradient: fixed, decaying or searched"

    def _descend(self, first: _Visit, enough: float) -> None:
        options = self.context.options or GradientDescent()
        here, step = first, (norm(first.theta) or 1.0) / norm(first.gradient)
        while norm(here.gradient) > enough:
            if options.step is None:
                there, step = self._searched(here, 2 * step)
            else:
                step = options.step / (1 + options.decay * self._taken)
                there = self._visit(here.move - step * here.gradient)
            is_tame = norm(there.gradient) < _DIVERGED * norm(first.gradient)
            if not (there.value < here.value or (is_tame and math.isfinite(there.value))):
                self.excuse = "the steps diverged, so take a smaller one"
                return
            if (there.theta == here.theta).all() or not self._goes_on(there, options.iterations):
                return
            here = there

    def _searched(self, here: _Visit, step: float) -> tuple[_Visit, float]:
        found = backtrack(
            lambda length: self._visit(here.move - length * here.gradient),
            here.rise_to,
            0.0,
            slope=-float(here.gradient @ here.gradient),
            share=_SHARE_OF_PROMISE,
            allowance=0.0,
            first=step,
            tries=_EVERY_EXPONENT,
            line=(here.move, here.gradient),
        )
        return (here, step) if found is None else (found.trial, found.length)


class FromSciPy(Textbook):
    """One of `scipy.optimize.minimize`'s methods."""

    method: ClassVar[str]
    method_options: ClassVar[dict[str, Any]] = {"norm": 2}

    def _descend(self, first: _Visit, enough: float) -> None:
        from scipy.optimize import minimize

        latest = first

        def objective(move: Floats) -> tuple[float, Floats]:
            nonlocal latest
            latest = self._visit(move.copy())
            if latest.value < first.value:
                refuse_runaway(
                    self.context, self._start, latest.theta, latest.value / self.context.weight
                )
            return first.rise_to(latest), latest.gradient

        def after_step(move: Floats) -> None:
            if not self._goes_on(latest if (move == latest.move).all() else self._visit(move)):
                raise StopIteration

        options = {"gtol": enough, "maxiter": ITERATIONS} | self.method_options
        minimize(
            objective,
            first.move,
            jac=True,
            method=self.method,
            callback=after_step,
            options=options,
        )


class ConjugateGradients(FromSciPy):
    name, method = "cg", "CG"
    description = "Polak and Ribière's conjugate gradients, from SciPy"


class Bfgs(FromSciPy):
    name, method = "bfgs", "BFGS"
    description = "BFGS, from SciPy"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if program.loss.size > _MOST_BFGS_COLUMNS:
            return f"it takes at most {_MOST_BFGS_COLUMNS:,} coefficients; lbfgs takes more"
        return super().decline(program)


class LimitedBfgs(FromSciPy):
    name, method = "lbfgs", "L-BFGS-B"
    description = "limited-memory BFGS, from SciPy"
    method_options: ClassVar[dict[str, Any]] = {"ftol": 0, "maxfun": 10 * ITERATIONS}
