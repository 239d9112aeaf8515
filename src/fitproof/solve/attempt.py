"""The best that is known of one program, and who is working on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fitproof.arrays import Floats
from fitproof.certificate.bound import Bound
from fitproof.certificate.shrinking import Gaps
from fitproof.program.point import Point
from fitproof.program.program import FEASIBLE, Program
from fitproof.solvers.solver import Solver
from fitproof.solvers.steps.line_search import is_lower

_UNJUDGED = Bound(math.inf, math.inf, False)


class Attempt:
    """A program on its way down the table of solvers.

    Attributes
    ----------
    point, bound, solver_name
        The best answer so far, and who gave it.
    start, feasible
        Where it began, and the last of the best answers that met the constraints.
    solver
        Whose turn it is.
    runs, steps
        How often that solver has run, and how many points all have yielded.
    explained
        Whether it has been checked that there is an answer at all.
    is_late
        Whether the time limit had passed at its end.
    excuse, doubt
        The last solver's own reason for ending short, and why there may be no answer.
    """

    def __init__(self, program: Program, start: Point, solvers: Iterator[type[Solver]]) -> None:
        self.program, self.point, self._reserve = program, start, solvers
        self.solver = next(solvers)
        self.bound, self.solver_name = _UNJUDGED, ""
        self.runs = self.steps = 0
        self.explained = self.is_late = False
        self.excuse, self.doubt, self.start = "", "", start
        self.feasible: Point | None = None

    def record(self, point: Point, bound: Bound, tol: float) -> bool:
        """Keep a result if it is the best. Gives whether it is progress enough to run again."""
        before, now = self.bound.shortfall(tol), bound.shortfall(tol)
        has_fallen = self.bound.violation > FEASIBLE or is_lower(
            bound.objective, self.bound.objective
        )
        improved = now < before / 2 or (has_fallen and bound.violation <= FEASIBLE)
        if now <= 1 or not self.solver_name or (before > 1 and (improved or now < before)):
            self.point, self.bound, self.solver_name = point, bound, self.solver.name
            self.feasible = point if bound.violation <= FEASIBLE else self.feasible
        return improved and self.runs < self.solver.runs

    def hand_on(self) -> bool:
        """Give the next solver its turn, if there is one."""
        following = next(self._reserve, None)
        self.solver, self.runs = following or self.solver, 0
        return following is not None


@dataclass(frozen=True, eq=False)
class Proved:
    """Programs of a path whose answers were found and proved together, with a row of θ each."""

    programs: Sequence[Program]
    thetas: Floats
    gaps: Gaps
    solver: type[Solver]

    def attempts(self) -> Iterator[Attempt]:
        for k, theta in enumerate(self.thetas):
            program = self.programs[k]
            attempt = Attempt(program, program.loss.at(theta), iter([self.solver]))
            attempt.bound, attempt.solver_name = self.gaps.bound(k), self.solver.name
            yield attempt
