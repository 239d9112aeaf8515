"""The one loop that runs solvers: it owns the tolerance, the limits and the verdict."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fitproof.arrays import Floats, number
from fitproof.certificate.duality import Bound, bound_all
from fitproof.certificate.escape import escape_direction
from fitproof.errors import UnboundedError
from fitproof.solve.dispatch import candidates
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.progress import Progress
from fitproof.solvers.line_search import objective
from fitproof.solvers.solver import Solved, Solver
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import Point
from fitproof.threads import checkpoint

DEFAULT_TOL = 1e-8

_LARGEST_BATCH = 16
# A solve that is still moving after this many steps may be running off to infinity.
_SUSPICIOUS_STEPS = 15
_RUNS_PER_SOLVER = 100


@dataclass(frozen=True)
class Settings:
    """A user's options, checked."""

    tol: float = DEFAULT_TOL
    solver: str | None = None
    deadline: float = math.inf

    @classmethod
    def of(cls, tol: float | None, solver: str | None, time_limit: float | None) -> "Settings":
        tol = DEFAULT_TOL if tol is None else number(tol, "tol", positive=True)
        if time_limit is None:
            return cls(tol, solver)
        return cls(tol, solver, time.monotonic() + number(time_limit, "time_limit"))

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline


@dataclass(eq=False)
class Attempt:
    """The best that is known for one penalty, and who is working on it."""

    penalty: Separable
    point: Point
    solvers: list[type[Solver]]
    bound: Bound = field(default=Bound(math.inf, math.inf, False))
    solver_name: str = ""
    runs: int = 0
    steps: int = 0


class Driver:
    """Solves one loss under a sequence of penalties. A single problem is a sequence of one."""

    def __init__(self, form: NormalForm, settings: Settings, progress: Progress) -> None:
        self._form, self._settings, self._progress = form, settings, progress
        self._prepared: dict[type[Solver], Solver] = {}
        self._searched: set[bytes] = set()

    def solve(self, penalty: Separable, start: Floats | None = None) -> Attempt:
        return next(self.solve_all(1, lambda _: penalty, start))

    def solve_all(
        self, count: int, penalty_at: Callable[[int], Separable], start: Floats | None = None
    ) -> Iterator[Attempt]:
        """Solve under each penalty in turn, starting from the answer before."""
        n, p = self._form.loss.design.shape
        # A batch's predictions, slopes and gradients must stay small beside the data.
        room = self._form.loss.design.matrix.stored // (6 * (n + p))
        largest = min(_LARGEST_BATCH, max(8, room))
        solved: list[Solved] = []
        upcoming: list[Separable] = []
        done = 0
        while done < count:
            upcoming += map(penalty_at, range(done + len(upcoming), min(count, done + largest)))
            point = solved[-1][1] if solved else self._first_point(upcoming[0], start)
            solvers = self._candidates(upcoming[0])
            size = self._solver(solvers[0]).look_ahead(solved, upcoming)
            batch = self._solve_batch(upcoming[:size], point)
            del upcoming[:size]
            solved = [*solved, *((attempt.penalty, attempt.point) for attempt in batch)][-2:]
            done += size
            yield from batch

    def _first_point(self, penalty: Separable, start: Floats | None) -> Point:
        """The user's start, unless it is worse than none."""
        loss = self._form.loss
        origin = loss.at(penalty.project(self._form.layout.origin()))
        if start is None:
            return origin
        given = loss.at(penalty.project(start))
        return given if objective(given, penalty) <= objective(origin, penalty) else origin

    def _candidates(self, penalty: Separable) -> list[type[Solver]]:
        return candidates(self._form.loss, penalty, self._settings.solver)

    def _solver(self, kind: type[Solver]) -> Solver:
        if kind not in self._prepared:
            self._prepared[kind] = kind(self._form.loss)
        return self._prepared[kind]

    def _solve_batch(self, penalties: Sequence[Separable], start: Point) -> list[Attempt]:
        """Run each penalty, judge them together, and run again those that fall short."""
        batch = []
        for penalty in penalties:
            batch.append(Attempt(penalty, start, self._candidates(penalty)))
            start = batch[-1].point = self._run(batch[-1])
            batch[-1].solver_name = batch[-1].solvers[0].name
        open_, points = batch, [attempt.point for attempt in batch]
        while open_:
            bounds = self._bound(points, [attempt.penalty for attempt in open_])
            judged = zip(open_, points, bounds, strict=True)
            open_ = [each for each, point, bound in judged if self._needs_more(each, point, bound)]
            points = [self._run(attempt) for attempt in open_]
        return batch

    def _run(self, attempt: Attempt) -> Point:
        point, settings = attempt.point, self._settings
        attempt.runs += 1
        if settings.out_of_time:
            return point
        solver = self._solver(attempt.solvers[0])
        # After a miss, aim further inside the tolerance.
        tol = settings.tol / (10 if attempt.bound.gap < 10 * settings.tol else 1)
        for point in solver.run(attempt.penalty, attempt.point, tol):  # noqa: B007
            checkpoint()
            attempt.steps += 1
            if settings.out_of_time:
                break
            if attempt.steps == _SUSPICIOUS_STEPS:
                self._refuse_if_unbounded(attempt.penalty)
        return point

    def _bound(self, points: list[Point], penalties: list[Separable]) -> list[Bound]:
        bounds = bound_all(points, penalties, self._settings.tol)
        for index, (point, penalty) in enumerate(zip(points, penalties, strict=True)):
            if not bounds[index].attained and not self._settings.out_of_time:
                self._refuse_if_unbounded(penalty)
                bounds[index] = bound_all([point], [penalty], self._settings.tol, no_escape=True)[0]
        return bounds

    def _needs_more(self, attempt: Attempt, point: Point, bound: Bound) -> bool:
        """Record a result, and hand the problem to the next solver if this one has stalled."""
        tol, before, kind = self._settings.tol, attempt.bound, attempt.solvers[0]
        improved = bound.objective < before.objective * (1 - 1e-12) or bound.gap < before.gap / 2
        if improved or bound.gap <= max(before.gap, tol):
            attempt.point, attempt.bound, attempt.solver_name = point, bound, kind.name
        self._progress.update(note=f"gap {attempt.bound.gap:.0e}")
        if self._settings.out_of_time:
            return False
        stalled = not improved or attempt.runs >= _RUNS_PER_SOLVER
        if attempt.bound.gap <= tol:
            return not (
                stalled or self._solver(kind).is_finished(attempt.penalty, attempt.point, tol)
            )
        if stalled:
            attempt.solvers, attempt.runs = attempt.solvers[1:], 0
        return bool(attempt.solvers)

    def _refuse_if_unbounded(self, penalty: Separable) -> None:
        loss, key = self._form.loss, penalty.unchecked().tobytes()
        if key in self._searched:
            return
        self._searched.add(key)
        direction = escape_direction(loss, penalty)
        if direction is not None:
            names = self._form.names(np.flatnonzero(direction))
            raise UnboundedError(_escape_message(loss.function.escapes().meaning, names), names)


def _escape_message(meaning: str, names: list[str]) -> str:
    columns = [name for name in names if name != "Intercept"] or ["the intercept alone"]
    listed = ", ".join(columns[:10]) + (f" and {len(columns) - 10} more" * (len(columns) > 10))
    return (
        f"{meaning} by {'a combination of ' * (len(columns) > 1)}{listed}. The fit improves for "
        "ever as the coefficients grow, so no finite estimate exists (separation). Remove or merge "
        "what separates, or add a penalty."
    )
