"""What the driver lends to a solver."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.duality import Bound
from fitproof.certificate.judge import judge
from fitproof.errors import InfeasibleError, UnboundedError
from fitproof.program.layout import Layout
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.solve.history import History
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.settings import Settings
from fitproof.solvers.solver import Context, Outcome
from fitproof.threads import checkpoint

# Solves a form from a start, and shows each point on the way to a callback.
Drive = Callable[[NormalForm, Floats, Callable[[Point], None]], tuple[Point, Bound]]


class DriverContext(Context):
    def __init__(
        self, form: NormalForm, settings: Settings, history: History | None, drive: Drive
    ) -> None:
        self._form, self._settings, self._history, self._drive = form, settings, history, drive
        self.layout, self.weight = form.layout, form.weight
        self.deadline, self.options = settings.deadline, settings.options
        self.tol, self.settle = settings.tol, settings.settle

    @property
    def constraints(self) -> list[str]:
        return [repr(constraint) for constraint in self._form.constraints]

    def names(self, entries: Iterable[Any]) -> list[str]:
        return self._form.names(entries)

    def shortfall(self, program: Program, point: Point, tol: float) -> float:
        return judge([program], [point], tol, no_escape=True)[0].shortfall(tol)

    def is_late(self) -> bool:
        checkpoint()
        return self._settings.out_of_time

    def record(self, objective: float, gradient_norm: float = math.nan) -> None:
        if self._history is not None:
            self._history.add(objective, gradient_norm)

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        history, self._history = self._history, None
        try:
            yield
        finally:
            self._history = history

    def solve(self, program: Program, start: Floats, refuses: bool = False) -> Outcome:
        size, latest = len(start), [program.loss.at(program.penalty.project(start))]
        nameless = NormalForm(program, Layout(np.empty((0, size)), np.empty(0)), (size,), False)
        form = replace(self._form, program=program) if refuses else nameless
        try:
            point, bound = self._drive(form, start, latest.append)
        except (InfeasibleError, UnboundedError) as error:
            if refuses:
                raise
            if isinstance(error, InfeasibleError):
                return Outcome(latest[0], math.inf, math.inf)
            return _falling(program, latest[-1])
        value = bound.objective if bound.violation <= FEASIBLE else math.inf
        lower = bound.objective - bound.excess if math.isfinite(bound.objective) else -math.inf
        return Outcome(_bare(point), value, lower)


def _falling(program: Program, latest: Point) -> Outcome:
    """A separated loss has all but reached its least value. A cost has none."""
    if program.loss.function.is_bounded and all(p.function.is_bounded for p in program.pieces):
        return Outcome(_bare(latest), program.objective(latest), 0.0, falls=True)
    return Outcome(_bare(latest), -math.inf, -math.inf, falls=True)


def _bare(point: Point) -> Point:
    """The point without its predictions and factors, which a search would pile up."""
    bare = point.loss.at(point.theta)
    bare.duals = point.duals
    return bare
