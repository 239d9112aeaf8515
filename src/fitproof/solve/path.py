"""Solve one loss under a penalty of many strengths."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, every, non_negative, real_array
from fitproof.certificate.certificate import Certificate
from fitproof.certificate.verdict import Status, verdict, warn_stopped
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Count
from fitproof.functions.spectral import MatrixRank
from fitproof.program.budget import budgets
from fitproof.program.nonconvex import convex_part, is_convex, nonconvex_pieces
from fitproof.program.program import Program
from fitproof.program.ray import Ray
from fitproof.program.relaxations import Face
from fitproof.program.smooth_part import entropies
from fitproof.solve.attempt import Attempt, Proved
from fitproof.solve.driver import Driver
from fitproof.solve.normal_form import NormalForm, as_constraints
from fitproof.solve.problem import Constraints, Problem
from fitproof.solve.progress import Progress
from fitproof.solve.returned_answer import rounding_shows_below
from fitproof.solve.settings import Settings, SolverChoice
from fitproof.solve.solution import Solution, shortcoming_of, solution_of
from fitproof.solve.strength_range import strength_range
from fitproof.solve.user_functions import has_smooth
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective, as_objective
from fitproof.threads import own_threads

# As in glmnet and scikit-learn. Over four decades, neighbours differ by a tenth.
GRID_SIZE = 100


@dataclass(frozen=True, eq=False)
class Path:
    """Answers for a sequence of strengths, one row each. ``path[k]`` is the k-th `Solution`.

    Attributes
    ----------
    strengths, x, intercept : ndarray
    certificates : tuple of Certificate
    solvers, statuses : tuple of str
    """

    strengths: Floats
    x: Floats = field(repr=False)
    intercept: Floats
    certificates: tuple[Certificate, ...]
    solvers: tuple[str, ...]
    statuses: tuple[Status, ...]

    @property
    def gap(self) -> Floats:
        return np.array([certificate.gap for certificate in self.certificates])

    @property
    def objective(self) -> Floats:
        return np.array([certificate.objective for certificate in self.certificates])

    @property
    def status(self) -> Status:
        """The weakest of the answers' verdicts."""
        return min(self.statuses, key=("stopped", "local", "optimal").index)

    def __len__(self) -> int:
        return len(self.strengths)

    def __getitem__(self, k: int) -> Solution:
        certificate, status = self.certificates[operator.index(k)], self.statuses[k]
        return Solution(self.x[k].copy(), self.intercept[k], status, certificate, self.solvers[k])

    def __repr__(self) -> str:
        return (
            f"Path: {self.status} at {len(self)} strengths from {self.strengths[0]:.4g} "
            f"to {self.strengths[-1]:.4g}; the largest gap is {self.gap.max():.1e}"
        )


@dataclass(frozen=True, eq=False)
class PathProblem:
    """form + strength·direction."""

    form: NormalForm
    direction: Program

    @classmethod
    def of(
        cls,
        loss: Objective,
        penalty: Objective,
        subject_to: Constraints,
        intercept: bool,
        standardize: bool,
        shape: Any = None,
    ) -> "PathProblem":
        penalty = as_objective(penalty, "The penalty")
        if any(isinstance(term, Loss) for _, term in penalty.parts):
            raise InputError("The second argument takes penalties only. Put the loss in the first.")
        if has_smooth(as_objective(loss, "The loss") + penalty, as_constraints(subject_to)):
            raise InputError(
                "A path cannot hold Smooth. Call minimize with start= for each strength."
            )
        whole = Problem(
            as_objective(loss, "The loss") + 0 * penalty, subject_to, intercept, shape=shape
        )
        problem = cls(whole.form, whole.form.penalties(penalty.in_order(whole.names)))
        return problem._standardized() if standardize else problem

    def _standardized(self) -> "PathProblem":
        """Penalise each coefficient in units of its column's standard deviation."""
        form = self.form
        if form.term is None:
            raise InputError("standardize=True needs a loss, whose columns give the scale.")
        penalties = (*form.program.pieces, *self.direction.pieces)
        for piece in (p for p in penalties if p.is_distance and not p.is_constraint):
            raise InputError(f"standardize=True cannot rescale the offset of {piece.label}.")
        scale = form.layout.pad(form.term.spread(), 1.0)
        program = form.program.in_units(scale)
        if form.intercept:  # The intercept already does a constant column's work.
            program = replace(program, penalty=program.penalty.held(scale == 0))
        return PathProblem(replace(form, program=program), self.direction.in_units(scale))

    def default_strengths(self, settings: Settings, progress: Progress) -> Floats:
        """A geometric grid, from where the penalty leaves nothing to where it hardly acts."""
        driver = Driver(self.form, replace(settings, solver=None), progress)
        if entropies(self.form.program) or budgets(self.form.program):
            raise InputError("Beside Entropy or a sum under a limit, give the strengths yourself.")
        if nonconvex_pieces(self.direction, Count) or nonconvex_pieces(self.direction, MatrixRank):
            top, bottom = self._count_range(driver)
        elif is_convex(self.direction):
            convex = replace(self.form, program=convex_part(self.form.program))
            top, bottom = strength_range(convex, self.direction, lambda p: driver.solve(p).point)
        else:
            raise InputError(
                "This penalty is not convex, so it has no default grid. Give strengths."
            )
        return np.geomspace(top, min(bottom, top), GRID_SIZE) if top > 0 else np.ones(1)

    def _count_range(self, driver: Driver) -> tuple[float, float]:
        """At a price above all that there is to gain, nothing is worth counting."""
        convex, count = convex_part(self.form.program), nonconvex_pieces(self.direction)[0]
        counted = replace(convex, pieces=(*convex.pieces, replace(count, function=Count())))
        nothing = Face.at(counted, convex.penalty.project(np.zeros(convex.loss.size))).program
        gain = driver.solve(nothing).bound.objective
        if not all(piece.function.is_bounded for piece in convex.pieces):
            gain -= driver.solve(convex).bound.objective
        n, p = self.form.loss.design.shape
        # A column of noise gains about 1/n of the whole.
        return gain / count.weight, gain / count.weight / (max(1e4, 100 * n) if n > p else 1e3)

    def answers(
        self, strengths: Floats, settings: Settings, progress: Progress
    ) -> Iterator[tuple[list[int], Attempt | Proved]]:
        """Solve from the strongest penalty to the weakest.

        Gives each answer, or run of answers, with its places in `strengths`.
        """
        order = np.argsort(-strengths, kind="stable")
        ray, places = Ray(self.form.program, self.direction, strengths[order]), iter(order.tolist())
        for found in Driver(self.form, settings, progress).solve_all(ray):
            progress.update(done=(count := len(found.thetas) if isinstance(found, Proved) else 1))
            yield list(islice(places, count)), found

    def _is_as_proved(self, run: Proved) -> bool:
        """Whether rounding these answers for the user leaves their bounds as they are."""
        limits = rounding_shows_below(self.form, run.programs[0], run.thetas)
        return every(limits <= run.gaps.objectives[: len(run.thetas)])

    def solve(self, strengths: Floats, settings: Settings, progress: Progress) -> Path:
        form, settings = self.form, settings.suited_to(self.form)
        x, found = np.zeros((len(strengths), *form.shape)), {}
        stops: list[tuple[float, str]] = []
        for places, run in self.answers(strengths, settings, progress):
            if isinstance(run, Proved) and self._is_as_proved(run):
                x[places] = run.thetas[:, form.layout.count :].reshape(-1, *form.shape) + 0.0
                for k, intercept in enumerate(form.layout.intercepts_of(run.thetas)):
                    proof = run.gaps.bound(k).certificate(settings.tol, form.user_objective)
                    found[places[k]] = intercept, proof, run.solver.name, verdict(proof)
                continue
            attempts = run.attempts() if isinstance(run, Proved) else [run]
            for index, attempt in zip(places, attempts, strict=True):
                one = solution_of(form, attempt, settings)
                if one.status == "stopped":
                    lack = shortcoming_of(attempt, settings.tol)
                    stops.append((attempt.bound.shortfall(1.0), lack))
                x[index] = one.x
                found[index] = one.intercept, one.certificate, one.solver, one.status
        intercepts, certificates, solvers, statuses = zip(
            *(found[k] for k in range(len(x))), strict=True
        )
        if stops:
            warn_stopped(say("The path", "正则化路径的求解"), max(stops)[1], settings.cause())
        return Path(strengths, x, np.array(intercepts), certificates, solvers, statuses)


def checked_strengths(strengths: ArrayLike) -> Floats:
    checked = non_negative(
        np.atleast_1d(real_array(strengths, "strengths")), "strengths", unit="position"
    )
    if len(checked) == 0:
        raise InputError("strengths is empty. Leave it out for the default grid.")
    return checked


def path(
    loss: Objective,
    penalty: Objective,
    strengths: ArrayLike | None = None,
    *,
    subject_to: Constraints = (),
    intercept: bool = False,
    standardize: bool = False,
    tol: float | None = None,
    solver: SolverChoice = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    shape: tuple[int, ...] | None = None,
) -> Path:
    """Minimise loss + strength·penalty for each strength, and certify every answer.

    Parameters
    ----------
    loss
        A loss, with any penalties that are to stay fixed.
    penalty
        A penalty, or a weighted sum of penalties.
    strengths : array_like, optional
        In any order, which the result keeps. The default is 100 values, falling geometrically from
        where an L1 penalty leaves no coefficient to 1e-4 of that (1e-2 unless rows outnumber
        columns).
    standardize : bool
        Penalise each coefficient times its column's standard deviation, as if the columns had been
        standardised. The answers stay in the columns' own units.
    subject_to, intercept, tol, solver, time_limit, progress, shape
        As for `minimize`.
    """
    settings = Settings.of(tol, solver, time_limit)
    grid = None if strengths is None else checked_strengths(strengths)
    with own_threads(), Progress("Path", GRID_SIZE if grid is None else len(grid), progress) as bar:
        problem = PathProblem.of(loss, penalty, subject_to, intercept, standardize, shape)
        grid = problem.default_strengths(settings, bar) if grid is None else grid
        return problem.solve(grid, settings, bar)
