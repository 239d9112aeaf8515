"""The one loop that runs solvers: it owns the tolerance and the limits, and calls the judge."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, every
from fitproof.certificate.bound import Bound
from fitproof.certificate.hopeless import endless_way, farkas_proof
from fitproof.certificate.judge import judge, judge_together, unproved
from fitproof.certificate.offered import offered_bound
from fitproof.display.language import say
from fitproof.errors import FitproofError, InfeasibleError, UnboundedError
from fitproof.kernels.compile import count_solve
from fitproof.program.layout import Layout
from fitproof.program.least_squares import LeastSquares
from fitproof.program.nonconvex import is_convex
from fitproof.program.point import Point
from fitproof.program.points import Points
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.ray import Ray
from fitproof.program.relaxations import Face
from fitproof.program.wild import Ordinary
from fitproof.solve.attempt import Attempt, Proved
from fitproof.solve.dispatch import candidates
from fitproof.solve.history import History
from fitproof.solve.normal_form import NormalForm
from fitproof.solve.progress import Progress
from fitproof.solve.refusals import ProvedInfeasible, ProvedUnbounded, explained, refuse_if_hopeless
from fitproof.solve.restatement import Taming
from fitproof.solve.separation import (
    can_escape,
    may_be_running_off,
    refuse_if_separated,
    separation,
)
from fitproof.solve.settings import Settings
from fitproof.solvers.solver import Clue, Context, InnerSolution, Solved, Solver
from fitproof.threads import checkpoint, no_longer_tiny

# Points that are judged together share one product. More would save little, and a miss among them
# wastes more.
_LARGEST_BATCH = 32
# Where a point costs no pass over large data, a batch's own calls cost most, so it holds a path.
_LONGEST_RUN = 128
# So few entries, 2 MB, are of no concern.
_ANY_ENTRIES = 1 << 18
# With fewer columns, a point's predictions cost more than its share of the product.
_NARROW = 32
# A solve that is still moving after this many steps may be running off to infinity.
_SUSPICIOUS_STEPS = 15


class Driver:
    """Solves one loss under a sequence of programs. A single problem is a sequence of one."""

    def __init__(
        self,
        form: NormalForm,
        settings: Settings,
        progress: Progress,
        history: History | None = None,
    ) -> None:
        count_solve()
        self._history = history
        self._watch: Callable[[Point], None] | None = None
        self._form, self._settings, self._progress = form, settings.suited_to(form), progress
        self._prepared: dict[type[Solver], Solver] = {}
        self._taming = Taming.of(form.program)
        self._searched: set[bytes] = set()
        self._is_path = False

    def solve(self, program: Program, start: Floats | None = None) -> Attempt:
        attempt = next(self.solve_all([program], start))
        assert isinstance(attempt, Attempt)
        return attempt

    def with_duals(self, program: Program, theta: Floats) -> Point:
        """Anyone's θ, ready to be judged."""
        self._tame(Taming({}))
        return self._solver([*self._candidates(program)][-1]).with_duals(program, theta)

    def ordinary_gap(self, program: Program, theta: Floats, best: Point) -> float:
        """The gap of anyone's θ on the rows beside wild ones, by the best point's duals."""
        if Ordinary.at(program, best, self._settings.tol) is None and not self._taming.parts:
            return 0.0
        tamed = self._taming.after(theta).program(program)
        point = tamed.loss.at(theta)
        point.duals = best.duals
        return judge([tamed], [point], self._settings.tol)[0].gap

    def solve_all(
        self, programs: Sequence[Program], start: Floats | None = None
    ) -> Iterator[Attempt | Proved]:
        """Solve under each penalty in turn, starting from the answer before."""
        done, self._is_path = 0, len(programs) > 1
        while self._taming.parts and done < len(programs):
            taming = self._taming
            for attempt in self._solve_in_turn([*map(taming.program, programs[done:])], start):
                assert isinstance(attempt, Attempt)
                start = attempt.point.theta
                if (wider := taming.after(start)) is not taming:
                    self._tame(wider)
                    break
                yield self._restored(attempt, programs[done])
                done += 1
        if not self._taming.parts:
            yield from self._solve_in_turn(programs, start)

    def _tame(self, taming: Taming) -> None:
        self._taming, self._prepared = taming, {}

    def _restored(self, attempt: Attempt, given: Program) -> Attempt:
        tamed, tol = attempt.bound, self._settings.tol_for(attempt.bound.gap)
        attempt.point, attempt.bound = self._taming.restored(given, attempt.point, tamed, tol)
        attempt.program = given
        if self._history is not None:
            self._history.level = attempt.bound.objective - tamed.objective
        return attempt

    def _solve_in_turn(
        self, programs: Sequence[Program], start: Floats | None
    ) -> Iterator[Attempt | Proved]:
        n, p = self._form.loss.design.shape
        # A batch's predictions, slopes and gradients must stay small beside the data.
        room = max(self._form.loss.design.matrix.stored // 10, _ANY_ENTRIES) // (n + 2 * p)
        largest = min(_LARGEST_BATCH, max(2 if p < _NARROW else 4, room))
        longest = largest = max(largest, min(_LONGEST_RUN, _ANY_ENTRIES // (n + 4 * p)))
        loss = programs[0].loss if len(programs) > largest else None
        if isinstance(loss, LeastSquares) and loss.is_tall:
            longest = _LONGEST_RUN
        solved: list[Solved] = []
        while len(programs):
            first = programs[0]
            point = solved[-1][1] if solved else self._first_point(first, start)
            solver = self._solver(next(self._candidates(first)))
            size = solver.look_ahead(solved, programs[:longest])
            upcoming = programs[:size] if size > 1 else [first]
            proved, found = self._run_ahead(solver, upcoming, point)
            if solver.plans_again and len(found) < size:
                size = max(len(found), 1)
            count = 0 if proved is None else len(proved.thetas)
            longest = longest if count else largest
            size = min(size, count + largest)  # The rest are judged on the data.
            upcoming, programs = upcoming[:size], programs[size:]
            if proved is not None:
                solved = [*solved, *((upcoming[k], found[k]) for k in range(count)[-2:])][-2:]
                upcoming, point = upcoming[count:], solved[-1][1]
                found = [found[k] for k in range(count, min(size, len(found)))]
                yield proved
            batch = self._solve_batch(upcoming, point, found, type(solver))
            solved = [*solved, *((attempt.program, attempt.point) for attempt in batch)][-2:]
            del found
            while batch:  # Each is freed as soon as it has been used.
                yield batch.pop(0)

    def _run_ahead(
        self, solver: Solver, programs: Sequence[Program], start: Point
    ) -> tuple[Proved | None, Sequence[Point]]:
        """The answers that the solver finds together, and the first of them that are proved."""
        tol, is_late = self._settings.tol, self._settings.out_of_time
        if is_late or not isinstance(programs, Ray):
            return None, ()
        if (found := solver.run_ahead(programs, start, tol)) is None:
            return None, ()
        if not isinstance(found, Points):
            return None, found
        if (gaps := judge_together(programs[: len(found)], found)) is None:
            return None, found
        # A column that is missing can leave the gap small, where the penalty is still a small part.
        is_done = gaps.within(tol) & (gaps.pulls <= tol)
        if not (count := len(found) if every(is_done) else int(is_done.argmin())):
            return None, found
        if self._progress.may_show:
            self._progress.update(note=f"gap {gaps.bound(count - 1).gap:.0e}")
        return Proved(programs, found.thetas[:count], gaps, type(solver)), found

    def _first_point(self, program: Program, start: Floats | None) -> Point:
        """The user's start, unless it is worse than none."""
        loss = self._taming.loss(self._form.loss)
        origin = loss.at(program.penalty.project(self._form.layout.origin()))
        if start is None:
            return origin
        given = loss.at(program.penalty.project(start))
        if program.pieces or (
            self._settings.solver and next(self._candidates(program)).must_be_named
        ):
            return given
        return given if program.objective(given) <= program.objective(origin) else origin

    def _candidates(self, program: Program) -> Iterator[type[Solver]]:
        name = self._settings.solver
        # A path's solver need not suit its end, where the penalty vanishes.
        return candidates(program, name if program.strength else None, self._is_path)

    def _solver(self, kind: type[Solver]) -> Solver:
        if kind not in self._prepared:
            solver = self._prepared[kind] = kind(self._taming.loss(self._form.loss))
            # Lending the driver itself would make a cycle, and keep the data until a collection.
            solver.context = _DriverContext(
                self._form, self._settings, self._history, self._progress, bool(self._taming.parts)
            )
        return self._prepared[kind]

    def _solve_batch(
        self, programs: Sequence[Program], start: Point, found: Sequence[Point], kind: type[Solver]
    ) -> list[Attempt]:
        """Run each penalty, judge them together, and run again those that fall short.

        A solver of this `kind` has `found` points for the first of them.
        """

        def after_it(program: Program) -> Iterator[type[Solver]]:
            yield kind
            yield from (each for each in self._candidates(program) if each is not kind)

        batch: list[Attempt] = []
        for k in range(len(programs)):
            program = programs[k]
            solvers = after_it(program) if k < len(found) else self._candidates(program)
            start = found[k] if k < len(found) else batch[-1].point if batch else start
            batch.append(attempt := Attempt(program, start, solvers))
            attempt.point = program.accepted(start) if k < len(found) else self._run(attempt)
        open_, points = batch, [attempt.point for attempt in batch]
        while open_:
            if len(open_) == 1 and self._has_found_none(open_[0]):
                bounds = [unproved(open_[0].program, points[0])]
            else:
                bounds = self._bound(points, [attempt.program for attempt in open_])
            judged = zip(open_, points, bounds, strict=True)
            open_ = [each for each, point, bound in judged if self._needs_more(each, point, bound)]
            points = [self._run(attempt) for attempt in open_]
        for attempt in batch:
            attempt.is_late = self._settings.out_of_time
            if attempt.bound.violation > FEASIBLE and not is_convex(attempt.program):
                self._fall_back(attempt)
        return batch

    def _has_found_none(self, attempt: Attempt) -> bool:
        """Then the point is only the start, and to look for its duals would be a waste."""
        is_start = attempt.runs > 0 and attempt.steps == 0 and not self._settings.out_of_time
        return is_start and self._solver(attempt.solver).is_silent_if_hopeless

    def _fall_back(self, attempt: Attempt) -> None:
        """On the best feasible point that was seen, which may be the start."""
        program, point = attempt.program, attempt.feasible or attempt.start
        if program.violation(point.theta) > FEASIBLE:
            raise self._none_found()
        attempt.point, attempt.bound = point, judge([program], [point], self._settings.tol, True)[0]

    def _none_found(self) -> FitproofError:
        constraints = say(" together with ", "、").join(map(repr, self._form.constraints))
        advice = (
            say("Allow more time", "请放宽时间限制")
            if self._settings.out_of_time
            else say("Give a start= that does", "请用 start= 给出一个可行的初始点")
        )
        return FitproofError(
            say(
                f"No point was found that meets {constraints}, though one may exist. {advice}.",
                f"未找到满足{constraints}的点，但这样的点可能存在。{advice}。",
            )
        )

    def _run(self, attempt: Attempt) -> Point:
        try:
            return self._last_point(attempt)
        except (ProvedInfeasible, ProvedUnbounded) as verdict:
            if self._settings.is_terse:
                raise
            form = self._form.standing_for(verdict.program)
            raise explained(form, verdict, self._solve_aside, self._settings.deadline) from None

    def _last_point(self, attempt: Attempt) -> Point:
        point, settings = attempt.point, self._settings
        attempt.runs += 1
        if settings.out_of_time:
            return point
        solver = self._solver(attempt.solver)
        # After a miss, aim further inside the tolerance.
        tol = settings.tol / (10 if attempt.bound.gap < 10 * settings.tol else 1)
        tol = max(tol * attempt.bound.ordinary_share, min(tol, EPS))
        is_suspect = not solver.takes_many_steps and is_convex(attempt.program)
        if self._history is not None and not (self._history.rows or solver.keeps_history):
            self._history.add_point(attempt.program, point)
        for offered in solver.run(attempt.program, attempt.point, tol):
            checkpoint()
            before, point = point, attempt.program.loss.own(offered)
            attempt.steps += 1
            if self._history is not None and not solver.keeps_history:
                self._history.add_point(attempt.program, point)
            if self._watch is not None:
                self._watch(point)
            if settings.out_of_time:
                break
            is_long = is_suspect and attempt.steps >= _SUSPICIOUS_STEPS
            if is_long and may_be_running_off(attempt.program, before, point):
                is_suspect = False
                self._refuse_if_separated(attempt.program, point)
        attempt.excuse = solver.excuse
        return attempt.program.accepted(point)

    def _bound(self, points: list[Point], programs: list[Program]) -> list[Bound]:
        if programs[0].pieces and (known := self._known_bound(points, programs)):
            return [known]
        tol = self._settings.tol
        if self._is_path and self._settings.out_of_time:
            # The rest of a path is far from solved, and a close bound on each would take long.
            rough = zip(judge(programs, points, 1.0), programs, points, strict=True)
            return [
                bound if bound.shortfall(tol**0.5) > 1 else judge([program], [point], tol)[0]
                for bound, program, point in rough
            ]
        if self._settings.out_of_time and not any(p.duals or p.theta.any() for p in points):
            tol = 1.0  # No solver has got anywhere, and a close bound would take long.
        bounds = judge(programs, points, tol)
        for index, (point, program) in enumerate(zip(points, programs, strict=True)):
            if not bounds[index].attained and self._refuse_if_separated(program, point):
                bounds[index] = judge([program], [point], tol, no_escape=True)[0]
        return bounds

    def _known_bound(self, points: list[Point], programs: list[Program]) -> Bound | None:
        """A proof that the judge has just given of this very point."""
        for solver in self._prepared.values():
            assert isinstance(solver.context, _DriverContext)
            program, point, bound = solver.context.judged or (None, None, None)
            if bound and [program] == programs and [point] == points:
                return bound if bound.shortfall(self._settings.tol) <= 1 else None
        return None

    def _needs_more(self, attempt: Attempt, point: Point, bound: Bound) -> bool:
        """Record a result, and hand the problem to the next solver if this one has stalled."""
        tol = self._settings.tol
        is_moving = attempt.record(point, bound, tol)
        if self._progress.may_show:
            self._progress.update(note=f"gap {attempt.bound.gap:.0e}")
        if self._settings.out_of_time:
            return False
        if attempt.bound.shortfall(tol) <= 1:
            solver = self._solver(attempt.solver)
            return is_moving and not solver.is_finished(attempt.program, attempt.point, tol)
        if attempt.bound.shortfall(self._settings.tol_for(attempt.bound.gap)) <= 1:
            return False
        if is_moving and not self._has_found_none(attempt):
            return True
        self._refuse_if_hopeless(attempt)
        return attempt.hand_on()

    def _refuse_if_separated(self, program: Program, point: Point) -> bool:
        """Raise UnboundedError if the loss falls for ever.

        Gives whether the search ran to its end.
        """
        if not is_convex(program):
            face = Face.at(program, point.theta)
            program, point = face.program, face.point(point)
        key = program.penalty.unchecked().tobytes() + bytes(len(program.pieces))
        if key not in self._searched and not self._settings.out_of_time:
            self._searched.add(key)
            refuse_if_separated(self._form, program, point, self._settings.deadline)
        return not self._settings.out_of_time

    def _refuse_if_hopeless(self, attempt: Attempt) -> None:
        """When a solver stalls, find out once whether there is an answer at all."""
        program = attempt.program
        if (
            program.pieces
            and is_convex(program)
            and self._settings.explains
            and not attempt.explained
        ):
            attempt.explained = True
            deadline = self._settings.deadline
            attempt.doubt = refuse_if_hopeless(
                self._form, program, attempt.bound, self._solve_aside, deadline
            )

    def _solve_aside(self, program: Program, once: bool = False) -> tuple[Point, Bound]:
        """Solve a program that always has an answer, within the same limits."""
        solver = next(candidates(program, None)).name if once else None
        settings = replace(self._settings, solver=solver, explains=False)
        attempt = Driver(self._form.standing_for(program), settings, self._progress).solve(program)
        return attempt.point, attempt.bound


class _DriverContext(Context):
    """What the driver lends to a solver.

    Attributes
    ----------
    judged
        The last point that the judge saw on the solver's behalf, with its program and its bound.
    """

    judged: tuple[Program, Point, Bound] | None = None

    def __init__(
        self,
        form: NormalForm,
        settings: Settings,
        history: History | None,
        progress: Progress,
        is_tamed: bool,
    ) -> None:
        self._form, self._settings, self._history = form, settings, history
        self._progress, self._is_tamed = progress, is_tamed
        self.layout, self.weight = form.layout, form.weight
        self.deadline, self.options = settings.deadline, settings.options
        self.tol, self.settle = settings.tol, settings.settle

    @property
    def constraints(self) -> list[str]:
        return [repr(constraint) for constraint in self._form.constraints]

    def names(self, entries: Iterable[Any]) -> list[str]:
        return self._form.names(entries)

    def shortfall(self, program: Program, point: Point, tol: float) -> float:
        bound = judge([program], [point], tol, no_escape=True)[0]
        if program.pieces and is_convex(program) and not can_escape(program):
            self.judged = program, point, bound
        return bound.shortfall(tol)

    def offered_shortfall(self, program: Program, point: Point, tol: float) -> float:
        if (bound := offered_bound(program, point, tol)) is None:
            return math.inf
        self.judged = program, point, bound
        return bound.shortfall(tol)

    def refuse_if_shown(self, program: Program, clue: Clue) -> None:
        with no_longer_tiny():
            proof = farkas_proof(program, clue.duals) if clue.duals else None
            way = None if proof or clue.way is None else endless_way(program, clue.way)
        if proof:
            raise ProvedInfeasible(program, proof)
        if way is None or self._is_tamed:  # What stands in for a wild term has other slopes.
            return
        rules = program.constraints_alone()
        theta = program.penalty.project(0 * way.direction)
        if rules.violation(theta) > FEASIBLE:  # Nothing is unbounded until something is feasible.
            if (found := self.solve(rules, theta, refuses=True)).value == math.inf:
                return
            theta = found.point.theta
        raise ProvedUnbounded(program, theta, way)

    def separated(self, program: Program, entries: Iterable[Any]) -> Exception:
        return separation(program.loss.function.escapes().meaning, self.names(entries))

    def show_gap(self, value: float, floor: float) -> None:
        if self._progress.may_show and math.isfinite(value - floor):
            self._progress.update(note=f"gap {(value - floor) / (abs(value) or 1.0):.2%}")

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

    def solve(self, program: Program, start: Floats, refuses: bool = False) -> InnerSolution:
        size, latest = len(start), [program.loss.at(program.penalty.project(start))]
        nameless = NormalForm(program, Layout(np.empty((0, size)), np.empty(0)), (size,), False)
        form = self._form.standing_for(program) if refuses else nameless
        # Well within the tolerance, so that the outer solve's gap has room for its own error.
        tol, is_terse = min(self.tol, Settings.tol) / 10, self._settings.is_terse or not refuses
        settings = Settings(tol, None, self.deadline, is_terse=is_terse)
        driver = Driver(form, settings, self._progress)
        driver._watch = latest.append
        try:
            attempt = driver.solve(program, start)
        except (InfeasibleError, UnboundedError) as error:
            if refuses:
                raise
            if isinstance(error, InfeasibleError):
                return InnerSolution(latest[0], math.inf, math.inf)
            return _falling(program, latest[-1])
        bound = attempt.bound
        value = bound.objective if bound.violation <= FEASIBLE else math.inf
        return InnerSolution(_bare(attempt.point), value, bound.lower)


def _falling(program: Program, latest: Point) -> InnerSolution:
    """A separated loss has all but reached its least value. A cost has none."""
    if program.loss.function.is_bounded and all(p.function.is_bounded for p in program.pieces):
        return InnerSolution(_bare(latest), program.objective(latest), 0.0, falls=True)
    return InnerSolution(_bare(latest), -math.inf, -math.inf, falls=True)


def _bare(point: Point) -> Point:
    """The point without its predictions and factors, which a search would pile up."""
    bare = point.loss.at(point.theta)
    bare.duals = point.duals
    return bare
