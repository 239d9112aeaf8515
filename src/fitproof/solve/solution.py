"""The result of a solve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.verdict import Status, shortcoming, verdict
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Curved
from fitproof.lazy import deferred
from fitproof.program.nonconvex import nonconvex_pieces
from fitproof.program.program import FEASIBLE
from fitproof.program.relaxations import has_faces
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


class Start(NamedTuple):
    """Coefficients to start from, with their intercept."""

    x: Floats
    intercept: Any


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
        Its `kind` says what is proved.
    solver : str
        The algorithm that gave the answer.
    multipliers : tuple
        One for each constraint: by how much the optimum would improve for each unit that its right
        side rose. An array for rows and vectors, a number for `term <= limit`. For bounds, an array
        that is positive where the upper one binds and negative where the lower one does. There are
        none under L0, Integer, Binary or Orthonormal.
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
    steps: Floats = deferred(partial(np.empty, (0, 3)))
    step_count: int = 0  # Of `Problem.solve`, known without working out the steps.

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

        The columns are `iteration`, `seconds`, `objective`, `above_bound` (how far the objective is
        from the final bound) and `gradient_norm`. What a solver never needed is NaN on large data,
        though naming the solver fills in the objective.
        """
        return history_frame(self.steps, self.certificate)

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


def solution_of(form: NormalForm, attempt: Attempt, settings: Settings) -> Solution:
    settings = as_returned(form, attempt, settings)
    proof = attempt.bound.certificate(settings.tol_for(attempt.bound.gap), form.user_objective)
    # Any pattern of zeros can be stationary, so a search that was cut short is not yet "local".
    is_cut_short = attempt.is_late and not proof.optimal and has_faces(attempt.program)
    status = verdict(proof, is_finished=not is_cut_short)
    return Solution(*form.to_user(attempt.point), status, proof, attempt.solver_name)


def described(solution: Solution, form: NormalForm, attempt: Attempt) -> Solution:
    """With the multipliers, and whatever else the problem's terms give."""
    program = attempt.program
    if not (form.constraints or program.pieces):
        return solution
    if len(nonconvex_pieces(program, Curved)) < len(nonconvex_pieces(program)):
        return solution
    found = multipliers(form, program, attempt.point)
    return replace(
        solution, multipliers=found, details=details(form, attempt.point, solution.x, found)
    )


def shortcoming_of(attempt: Attempt, tol: float) -> str:
    """What keeps an answer from being proved, with what the program knows beyond a certificate."""
    program, bound, theta = attempt.program, attempt.bound, attempt.point.theta
    if bound.violation > FEASIBLE:
        with np.errstate(all="ignore"):
            piece = program.pieces[int(np.argmax(program.violations(theta)))]
            return say(
                f"{piece.label} broken by {piece.breach(theta):.3g}",
                f"{piece.label} 的违反量仍有 {piece.breach(theta):.3g}",
            )
    where = (
        say(", on the rows beside a few huge values", "（在少数极大值以外的行上）")
        if bound.whole_gap <= tol < bound.gap
        else ""
    )
    return shortcoming(bound.certificate(tol)) + where
