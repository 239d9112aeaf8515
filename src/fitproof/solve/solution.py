"""The result of a solve."""

import math
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.duality import Bound
from fitproof.errors import StoppedWarning
from fitproof.solve.byproducts import details, multipliers
from fitproof.solve.driver import Attempt, Settings
from fitproof.solve.normal_form import NormalForm
from fitproof.terms.program import FEASIBLE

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
        "optimal" if the certificate proves it; "stopped" if a limit or rounding came first.
    certificate : Certificate
    solver : str
        The algorithm that gave the answer.
    multipliers : tuple
        One for each constraint: by how much the optimum would fall for each unit that its right
        side rose. An array for `Equal` and `AtMost`, a number for `term <= limit`. For bounds, an
        array that is positive where the upper one binds and negative where the lower one does.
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

    def __getattr__(self, name: str) -> Any:
        details = self.__dict__.get("details", {})
        if name not in details:
            raise AttributeError(f"This solution has no {name!r}.")
        return details[name]

    @property
    def objective(self) -> float:
        """The value of the objective as it was written."""
        return self.certificate.objective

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
    return Certificate(objective, lower_bound, float(bound.gap), bound.violation, tol, feasible)


def solution_of(form: NormalForm, attempt: Attempt, settings: Settings) -> Solution:
    certificate = certificate_of(form, attempt.bound, settings.tol)
    status: Status = "optimal" if certificate.optimal else "stopped"
    return Solution(*form.to_user(attempt.point), status, certificate, attempt.solver_name)


def described(solution: Solution, form: NormalForm, attempt: Attempt) -> Solution:
    """With the multipliers, and whatever else the problem's terms give."""
    found = multipliers(form, attempt.program, attempt.point)
    return replace(
        solution, multipliers=found, details=details(form, attempt.point, solution.x, found)
    )


def warn_stopped(what: str, gap: float, settings: Settings) -> None:
    cause = "the time limit was reached" if settings.out_of_time else "rounding ended progress"
    message = f"{what} stopped with a gap of {gap:.1e}, above tol={settings.tol:g}: {cause}."
    warnings.warn(message, StoppedWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the first frame outside this package."""
    package, level = str(Path(__file__).parent.parent), 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
