"""The result of a solve."""

import math
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.duality import Bound
from fitproof.certificate.local import LocalBound
from fitproof.errors import InputError, StoppedWarning
from fitproof.functions.nonconvex import Curved
from fitproof.program.nonconvex import is_convex, pieces_of
from fitproof.program.program import FEASIBLE
from fitproof.program.relaxations import has_faces, tangent
from fitproof.solve.attempt import Attempt
from fitproof.solve.history import history_frame, plot_histories
from fitproof.solve.multipliers import details, multipliers
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.returned_answer import as_returned
from fitproof.solve.settings import Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

Status = Literal["optimal", "local", "stopped"]


@dataclass(frozen=True, eq=False)
class Solution:
    """An answer, with its verdict.

    Attributes
    ----------
    x : ndarray
        The coefficients. Zeros and bounds are exact.
    intercept : float
        0.0 where the problem has none.
    status : str
        "optimal" if the certificate proves it; "local" at a stationary point of a non-convex
        problem; "stopped" if a limit or rounding came first.
    certificate : Certificate
    solver : str
        The algorithm that gave the answer.
    multipliers : tuple
        One for each constraint: by how much the optimum would fall for each unit that its right
        side rose. An array for `Equal` and `AtMost`, a number for `term <= limit`. For bounds, an
        array that is positive where the upper one binds and negative where the lower one does.
        There are none under L0, Binary or Orthonormal.
    penalty_weight : float
        With a loss and one penalty, one of them held below a limit: the weight at which
        loss + weight·penalty has the same answer.
    support_vectors, margin
        With a hinge loss: the rows on or inside the margin, and its half-width 1/‖x‖.
    """

    x: Floats = field(repr=False)
    intercept: Any
    status: Status
    certificate: Certificate
    solver: str
    multipliers: tuple[Any, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    steps: Floats = field(default_factory=lambda: np.empty((0, 3)), repr=False)

    def __getattr__(self, name: str) -> Any:
        details = self.__dict__.get("details", {})
        if name not in details:
            raise AttributeError(f"This solution has no {name!r}.")
        return details[name]

    @property
    def objective(self) -> float:
        """The value of the objective as it was written."""
        return self.certificate.objective

    @property
    def history(self) -> "DataFrame":
        """A row for each iteration.

        The columns are `iteration`, `seconds`, `objective`, `above_bound` (the objective less the
        final lower bound) and `gradient_norm`. What a solver never needed is NaN on large data,
        though naming the solver fills in the objective.
        """
        return history_frame(self.steps, self.certificate.lower_bound)

    def plot(self, *others: "Solution", ax: "Axes | None" = None) -> "Figure":
        """Draw how this solve converged, and any others, by iteration and by time.

        The height is the objective above the lower bound; without one, the gradient's norm.
        Given `ax`, only the panel by iteration is drawn, on those axes.
        """
        solutions = (self, *others)
        if not all(isinstance(each, Solution) for each in others):
            raise InputError("plot takes other solutions to compare, and axes as ax=.")
        labels = [each.details.get("method", each.solver) for each in solutions]
        figure: Figure = plot_histories([each.history for each in solutions], labels, ax)
        return figure

    def __repr__(self) -> str:
        return (
            f"Solution: {self.status}, by {self.solver}\n"
            f"  {self.certificate}\n"
            f"  x ({np.count_nonzero(self.x)} of {self.x.size} non-zero): "
            f"{np.array2string(self.x, precision=5, threshold=12, max_line_width=100)}\n"
            f"  intercept: {np.array2string(np.asarray(self.intercept), precision=6)}"
        )


def certificate_of(form: NormalForm, bound: Bound, tol: float) -> Certificate:
    lower = bound.objective - bound.excess if math.isfinite(bound.objective) else -math.inf
    objective, lower_bound = form.user_objective(bound.objective), form.user_objective(lower)
    feasible = bound.violation <= FEASIBLE
    left = bound.stationarity if isinstance(bound, LocalBound) else None
    gap = float(bound.gap)
    return Certificate(objective, lower_bound, gap, bound.violation, tol, feasible, left)


def solution_of(form: NormalForm, attempt: Attempt, settings: Settings) -> Solution:
    settings = as_returned(form, attempt, settings)
    certificate = certificate_of(form, attempt.bound, settings.tol_for(attempt.bound.gap))
    # Any pattern of zeros can be stationary, so a search that was cut short is not yet "local".
    is_local = certificate.stationary and not (attempt.is_late and has_faces(attempt.program))
    status: Status = "optimal" if certificate.optimal else "local" if is_local else "stopped"
    return Solution(*form.to_user(attempt.point), status, certificate, attempt.solver_name)


def described(solution: Solution, form: NormalForm, attempt: Attempt) -> Solution:
    """With the multipliers, and whatever else the problem's terms give."""
    program = attempt.program
    if not is_convex(program):
        if len(curved := pieces_of(program, Curved)) < len(pieces_of(program)):
            return solution
        pieces = (tangent(p, attempt.point.theta) if p in curved else p for p in program.pieces)
        program = replace(program, pieces=tuple(pieces))
    found = multipliers(form, program, attempt.point)
    return replace(
        solution, multipliers=found, details=details(form, attempt.point, solution.x, found)
    )


def warn_stopped(
    what: str, size: float, settings: Settings, excuse: str = "", measure: str = "gap"
) -> None:
    warn_short(what, _too_large(measure, size, settings.tol), settings, excuse)


def shortcoming_of(attempt: Attempt, tol: float) -> str:
    """What keeps an answer from being proved."""
    program, bound, theta = attempt.program, attempt.bound, attempt.point.theta
    if bound.violation > FEASIBLE:
        with np.errstate(all="ignore"):
            piece = program.pieces[int(np.argmax(program.violations(theta)))]
            return f"{piece.label} broken by {piece.breach(theta):.3g}"
    left = bound.stationarity if isinstance(bound, LocalBound) else math.inf
    if left < bound.gap:
        unfinished = "its search for a better answer unfinished"
        return unfinished if left <= tol else _too_large("stationarity", left, tol)
    if bound.whole_gap <= tol:
        return f"{_too_large('gap', bound.gap, tol)}, on the rows beside a few huge values"
    return _too_large("gap", bound.gap, tol)


def _too_large(measure: str, size: float, tol: float) -> str:
    if not math.isfinite(size):
        return f"no bound on its {measure}"
    return f"a {measure} of {size:.1e}, above tol={tol:g}"


def warn_short(what: str, shortcoming: str, settings: Settings, excuse: str = "") -> None:
    cause = "the time limit was reached" if settings.out_of_time else excuse
    message = f"{what} stopped with {shortcoming}: {cause or 'rounding ended progress'}."
    warnings.warn(message, StoppedWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the first frame outside this package."""
    package, level = str(Path(__file__).parent.parent), 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
