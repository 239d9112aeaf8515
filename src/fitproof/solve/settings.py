"""The options of a solve."""

import math
import time
from dataclasses import dataclass, replace

from fitproof.arrays import number
from fitproof.display.language import say
from fitproof.solve.normal_form import NormalForm
from fitproof.solvers.smooth.teaching import GradientDescent, SteepestDescent
from fitproof.terms.term import refuse_class

# About the square root of rounding: far below any noise, and a gap that can still be proved.
DEFAULT_TOL = 1e-8
# Images and nuclear norms have only first-order methods, where each digit costs more than the last,
# and changes nothing that can be seen.
IMAGE_TOL = 1e-4
NUCLEAR_TOL, NUCLEAR_SETTLE = 1e-5, 1e-3

SolverChoice = str | GradientDescent | None


@dataclass(frozen=True)
class Settings:
    """A user's options, checked.

    `settle` is a looser gap that will do where progress is slow. A solve that `explains` finds out,
    when it stalls, whether there is an answer at all. One that `is_terse` does not go on from a
    proof that there is none to its causes.
    """

    tol: float = DEFAULT_TOL
    solver: str | None = None
    deadline: float = math.inf
    has_default_tol: bool = False
    options: GradientDescent | None = None
    settle: float = 0.0
    explains: bool = True
    is_terse: bool = False

    @classmethod
    def of(cls, tol: float | None, solver: SolverChoice, time_limit: float | None) -> "Settings":
        checked = DEFAULT_TOL if tol is None else number(tol, "tol", positive=True)
        is_endless = time_limit is None or time_limit == math.inf
        seconds = math.inf if is_endless else number(time_limit, "time_limit")
        deadline = time.monotonic() + seconds
        if isinstance(solver, GradientDescent):
            return cls(checked, SteepestDescent.name, deadline, tol is None, solver)
        refuse_class(solver, "solver")
        return cls(checked, solver, deadline, tol is None)

    def suited_to(self, form: NormalForm) -> "Settings":
        """With the default tolerance for this kind of problem, unless the user chose one."""
        if form.has_nuclear_norm:
            return self.for_nuclear_norm()
        return replace(self, tol=IMAGE_TOL) if self.has_default_tol and form.is_image else self

    def for_nuclear_norm(self) -> "Settings":
        return (
            replace(self, tol=NUCLEAR_TOL, settle=NUCLEAR_SETTLE) if self.has_default_tol else self
        )

    def tol_for(self, gap: float) -> float:
        """The tolerance that an answer with this gap is held to."""
        return self.settle if self.tol < gap <= self.settle else self.tol

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def cause(self, otherwise: str = "") -> str:
        """Why a solve has stopped short."""
        return say("the time limit was reached", "已到时间上限") if self.out_of_time else otherwise
