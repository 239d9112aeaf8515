"""State a problem, solve it, explain it, or judge an answer to it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, real_array, row_labels, vector
from fitproof.certificate.certificate import Certificate, OfMaximum
from fitproof.certificate.verdict import warn_stopped
from fitproof.display.language import say
from fitproof.display.text import Text
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.program.balance import Balance
from fitproof.program.nonconvex import is_convex
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.solve.attempt import Attempt
from fitproof.solve.coefficient_names import coefficient_names
from fitproof.solve.dispatch import SOLVERS, candidates, refusal
from fitproof.solve.driver import Driver
from fitproof.solve.given_answer import bound_at
from fitproof.solve.history import History
from fitproof.solve.normal_form import NormalForm, as_constraints
from fitproof.solve.progress import Progress
from fitproof.solve.refusals import ProvedInfeasible, ProvedUnbounded, in_own_units
from fitproof.solve.relaxing import relaxed_constraint, relaxed_objective
from fitproof.solve.settings import Settings, SolverChoice
from fitproof.solve.solution import Solution, Start, described, shortcoming_of, solution_of
from fitproof.solve.streamed import chunked_loss, solve_on_dask
from fitproof.solve.user_functions import (
    anchored,
    check_gradients,
    check_start,
    has_smooth,
    missing_start,
)
from fitproof.solvers.programs.solvers import Barrier, Simplex
from fitproof.terms.labelled import Given
from fitproof.terms.term import Constraint, Objective, as_objective, require_convex_sum
from fitproof.threads import own_threads

Constraints = Sequence[Constraint] | Constraint | None

_FEW_ENTRIES, _FEW_UNKNOWNS = 50_000, 64


class Problem:
    """Minimise or maximise an objective over the coefficients w, subject to constraints.

    What is written is what is minimised: plain sums, with no hidden 1/n.

    Parameters
    ----------
    objective
        A loss, plus any weighted penalties: ``SquaredError(X, y) + 0.5 * L1()``.
    subject_to : sequence of constraints, optional
    intercept : bool
        Whether to add a constant b to the predictions. No penalty or constraint touches it.
    shape : tuple of int, optional
        The shape of w, where the terms do not fix it.
    maximize : bool
        Whether to look for the greatest value.
    names : sequence of str, optional
        The coefficients' names, where no term has labels.

    Raises
    ------
    InputError, InfeasibleError
    """

    def __init__(
        self,
        objective: Objective,
        subject_to: Constraints = (),
        intercept: bool = False,
        *,
        shape: tuple[int, ...] | None = None,
        maximize: bool = False,
        names: Sequence[str] | None = None,
    ) -> None:
        self.objective, self.is_maximum = as_objective(objective, "The objective"), bool(maximize)
        if not isinstance(intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, not {intercept!r}.")
        self.constraints, self.intercept = as_constraints(subject_to), bool(intercept)
        self.names = coefficient_names(self.objective, self.constraints)
        if names is not None:
            self.names = self.names or tuple(map(str, names))
        self.objective = self.objective.in_order(self.names)
        self.constraints = tuple(each.in_order(self.names) for each in self.constraints)
        self._lowered = -self.objective if maximize else self.objective
        require_convex_sum(self._lowered)
        self._shape, self._needs_start = shape, has_smooth(self.objective, self.constraints)
        self._is_chunked = chunked_loss(self.objective) is not None
        self._form = None if self._needs_start or self._is_chunked else self._normal_form(shape)

    def _normal_form(self, shape: Any, start: Floats | None = None) -> NormalForm:
        form = NormalForm.of(self._lowered, self.constraints, self.intercept, shape, start)
        if self.names or self.is_maximum:
            names = self.names if len(self.names or ()) == math.prod(form.shape) else None
            form = replace(form, unknowns=names, is_maximum=self.is_maximum)
        if self.constraints:
            form.require_room()
        return form

    def _stated(self, solution: Solution) -> Solution:
        """For the objective as it was written."""
        if not self.is_maximum:
            return solution
        return changed(solution, certificate=OfMaximum.of(solution.certificate))

    @property
    def form(self) -> NormalForm:
        if self._form is None and self._is_chunked:
            return self._normal_form(self._shape)  # Which says that only a solve is possible.
        if self._form is None:
            raise missing_start()
        return self._form

    def _in_order(self, x: Any, name: str) -> Any:
        """Coefficients that come with labels, in the order of the problem's own."""
        if row_labels(x) is None:
            return x
        own = list(filter(None, Given(x).labels()))
        names = own and (self.names or coefficient_names(self.objective, self.constraints, own))
        return Given(x).in_order(names, name) if names else x

    def _form_for(self, start: Any, name: str) -> NormalForm:
        """The normal form. With a user's function, it takes its shape from the start."""
        if not self._needs_start or start is None:
            return self.form
        given = real_array(start.x if isinstance(start, Solution) else start, name)
        if given.size == 0:
            raise InputError(f"{name} is empty. It needs a number for each coefficient.")
        shape = self._shape or given.shape or (1,)
        return self._normal_form(
            shape, vector(given.ravel(), name, int(np.prod(shape)), "coefficient")
        )

    def solve(
        self,
        *,
        tol: float | None = None,
        solver: SolverChoice = None,
        start: ArrayLike | Solution | None = None,
        time_limit: float | None = None,
        progress: bool | None = None,
    ) -> Solution:
        """Find and certify the minimum.

        Parameters
        ----------
        tol : float, optional
            The relative duality gap to reach: 1e-8 by default, and 1e-4 for an image under TV or
            a transform.
        solver : str or GradientDescent, optional
            An algorithm that `explain` lists. By default, the first that takes the problem.
        start : array_like or Solution, optional
            Coefficients to start from. `Smooth` needs them.
        time_limit : float, optional
            Seconds after which to stop, with the best point and its true gap.
        progress : bool, optional
            By default a bar appears after two seconds, on a terminal or in a notebook.

        Raises
        ------
        UnboundedError
            If the objective falls for ever, as it does when classes are separated.

        Warns
        -----
        StoppedWarning
            If the status is "stopped".
        """
        if self._is_chunked:
            problem_with = partial(
                Problem, subject_to=self.constraints, intercept=self.intercept, shape=self._shape
            )
            found = solve_on_dask(
                self._lowered,
                problem_with,
                self.intercept,
                Settings.of(tol, solver, time_limit),
                progress,
            )
            return self._stated(found)
        start = self._in_order(start, "start")
        form = self._form_for(start, "start")
        return self._solved(form, Settings.of(tol, solver, time_limit), start, progress)

    def _solved(
        self, form: NormalForm, settings: Settings, start: Any = None, progress: bool | None = None
    ) -> Solution:
        return self._solved_at(form, settings, start, progress)[0]

    def _solved_at(
        self, form: NormalForm, settings: Settings, start: Any = None, progress: bool | None = None
    ) -> tuple[Solution, Point]:
        """With the point that was judged, whose predictions a model's errors need again."""
        settings = settings.suited_to(form)
        history = History(is_wanted=settings.solver is not None)
        with own_threads(is_tiny=_is_small_program(form.program)):
            attempt = _attempt(form, settings, _theta_of(form, start), progress, history)
            solution = described(solution_of(form, attempt, settings), form, attempt)
        if not history.rows:
            history.add(math.nan)
        steps: Any = partial(history.table, attempt.bound.objective, form.weight, form.constant)
        method = {"method": str(settings.options)} if settings.options else {}
        if solution.status == "stopped":
            lack = shortcoming_of(attempt, settings.tol)
            warn_stopped(
                say("The solve", "求解"), lack, settings.cause(attempt.doubt or attempt.excuse)
            )
        details = {**solution.details, **method}
        solution = changed(solution, steps=steps, step_count=len(history.rows), details=details)
        return self._stated(solution), attempt.point

    def certify(
        self, x: ArrayLike, intercept: float | None = None, *, tol: float | None = None
    ) -> Certificate:
        """Judge anyone's answer: the objective at `x` against a proved lower bound.

        The problem is solved to find the bound, so the gap is tight even for a poor answer. Where
        it is not convex there may be no bound, and `stationarity` is measured as well.

        Parameters
        ----------
        x : array_like
        intercept : float
            Needed if, and only if, the problem has one.
        tol : float, optional
            The gap within which `Certificate.optimal` holds; by default, as for `solve`.
        """
        if self.intercept and intercept is None:
            raise InputError("This problem has an intercept, so certify needs intercept= too.")
        if not self.intercept and np.any(intercept):
            raise InputError("This problem has no intercept. State it with intercept=True.")
        x = self._in_order(x, "x")
        form = self._form_for(x, "x")
        tol = Settings.of(tol, None, None).suited_to(form).tol
        settings = Settings(min(tol, Settings.of(None, None, None).suited_to(form).tol) / 10)
        theta = form.from_user(x, intercept if self.intercept else 0.0, "x")
        bound, lower = bound_at(form, settings, theta)
        found, violation = bound.certificate(tol, form.user_objective), bound.violation
        outside = float(np.abs(theta - form.penalty.project(theta)).max(initial=0))
        found = replace(
            found,
            lower_bound=form.user_objective(lower),
            violation=max(violation, outside),
            feasible=found.feasible and not outside,
        )
        return OfMaximum.of(found) if self.is_maximum else found

    def relax(self) -> "Problem":
        """The convex stand-in: L1 for L0, Nuclear for Rank, and bounds for whole numbers.

        Relaxing a constraint gives a lower bound. Relaxing a penalty gives only a surrogate.

        Raises
        ------
        InputError
            For a term with no stand-in, and for ``L0() <= k`` on unbounded coefficients.
        """
        objective = relaxed_objective(self._lowered)
        form = self._sketch()
        constraints = [relaxed_constraint(each, form) for each in self.constraints]
        objective = -objective if self.is_maximum else objective
        return Problem(
            objective,
            constraints,
            self.intercept,
            shape=form.shape,
            names=self.names,
            maximize=self.is_maximum,
        )

    def _sketch(self) -> NormalForm:
        """The normal form; for one coefficient, if only a start will tell how many there are."""
        shapes = [term.shape for _, term in self.objective.parts]
        is_known = self._shape or any(shapes) or any(each.shape for each in self.constraints)
        return self._form or self._normal_form(self._shape if is_known else (1,))

    def explain(self) -> str:
        """The formula as solved, the solver chosen, and why the others declined."""
        form = self._sketch()
        sense = "maximise" if self.is_maximum else "minimise"
        lines = [f"{sense}    {self.objective.formula(self.intercept)}"]
        lines += [f"subject to  {each.formula(self.intercept)}" for each in self.constraints]
        count = "the start's" if self._needs_start else np.prod(form.shape)
        over = f"{count} coefficients w{' and a free intercept b' * self.intercept}"
        if form.term is not None:
            X = form.term.matrix
            kind = "an operator" if not X.is_explicit else "sparse" if X.is_sparse else "dense"
            over += f", with X {kind}, {X.shape[0]} × {X.shape[1]}"
        lines.append(f"over        {over}")
        reasons = {solver: refusal(solver, form.program) for solver in SOLVERS}
        takers = [solver for solver, why in reasons.items() if not (why or solver.must_be_named)]
        takers = takers and list(candidates(form.program, None))
        optional = [solver for solver, why in reasons.items() if not why and solver.must_be_named]
        lines += [f"solver      {solver.name}: {solver.description}" for solver in takers[:1]]
        lines += [f"in reserve  {solver.name}: {solver.description}" for solver in takers[1:]]
        lines += [f"if named    {solver.name}: {solver.description}" for solver in optional]
        lines += [f"declined    {solver.name}: {why}" for solver, why in reasons.items() if why]
        return Text("\n".join(lines))


def _is_small_program(program: Program) -> bool:
    """Whether it has no data, and too few entries for BLAS to share out."""
    if program.has_loss or program.loss.size > _FEW_ENTRIES // 10:
        return False
    held = (piece.transform for piece in program.pieces)
    if not all(
        M is not None and M.stored <= _FEW_ENTRIES * (1 if M.is_sparse else 0.2) for M in held
    ):
        return False
    # Our own interior point and the cones' finish factor dense matrices, which BLAS does share out.
    is_wide = program.loss.size > _FEW_UNKNOWNS and is_convex(program)
    takers = (kind for kind in (Simplex, Barrier) if not kind.decline(program))
    return not is_wide or any(not kind.defers(program) for kind in takers)


def _theta_of(form: NormalForm, start: Any) -> Floats | None:
    if start is None:
        return None
    if isinstance(start, Solution | Start):
        return form.from_user(start.x, start.intercept, "start")
    theta = form.from_user(start, 0.0, "start")
    theta[: form.layout.count] = form.layout.start
    return theta


def _attempt(
    form: NormalForm, settings: Settings, start: Floats | None, show: bool | None, history: History
) -> Attempt:
    program = form.program
    # The steps of a method that the user has tuned are in the user's units.
    if settings.options or (balance := Balance.of(program)) is None:
        return _attempt_as_stated(form, settings, start, show, history)
    form = replace(form, program=balance.program, is_balanced=True)
    start = None if start is None else start / balance.columns
    try:
        attempt = _attempt_as_stated(form, settings, start, show, history)
    except (ProvedInfeasible, ProvedUnbounded) as verdict:
        raise in_own_units(verdict, program, balance) from None
    attempt.program, attempt.point = program, balance.restored(attempt.point, program)
    return attempt


def _attempt_as_stated(
    form: NormalForm, settings: Settings, start: Floats | None, show: bool | None, history: History
) -> Attempt:
    program = form.program
    with Progress("Solving", 1, show) as bar:
        if start is not None:
            program = anchored(program, start)
            check_start(program, start)
        attempt = Driver(form, settings, bar, history=history).solve(program, start)
        check_gradients(program, attempt.point.theta, "the point reached")
    return attempt


def minimize(
    objective: Objective,
    subject_to: Constraints = (),
    intercept: bool = False,
    *,
    tol: float | None = None,
    solver: SolverChoice = None,
    start: ArrayLike | Solution | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    shape: tuple[int, ...] | None = None,
) -> Solution:
    """Minimise loss + penalties subject to constraints, and prove how good the answer is.

    This is ``Problem(objective, subject_to, intercept, shape=shape).solve(...)``.

    Parameters
    ----------
    objective, subject_to, intercept, shape
        As for `Problem`.
    tol, solver, start, time_limit, progress
        As for `Problem.solve`.

    Examples
    --------
    >>> import fitproof as fp
    >>> fp.minimize(fp.SquaredError(None, [3.0, -0.5]) + 1.0 * fp.L1()).x
    array([2., 0.])
    """
    problem = Problem(objective, subject_to, intercept, shape=shape)
    return problem.solve(
        tol=tol, solver=solver, start=start, time_limit=time_limit, progress=progress
    )


def maximize(
    objective: Objective,
    subject_to: Constraints = (),
    intercept: bool = False,
    *,
    tol: float | None = None,
    solver: SolverChoice = None,
    start: ArrayLike | Solution | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    shape: tuple[int, ...] | None = None,
) -> Solution:
    """Maximise gains - losses - penalties subject to constraints, and prove how good the answer is.

    No feasible point is above the certificate's `upper_bound`.

    Parameters
    ----------
    objective, subject_to, intercept, tol, solver, start, time_limit, progress, shape
        As for `minimize`.

    Examples
    --------
    >>> import fitproof as fp
    >>> rules = [fp.AtMost([[6, 4], [1, 2]], [24, 6]), fp.NonNegative()]
    >>> fp.maximize(fp.Linear([5, 4]), rules).objective
    21.0
    """
    problem = Problem(objective, subject_to, intercept, shape=shape, maximize=True)
    return problem.solve(
        tol=tol, solver=solver, start=start, time_limit=time_limit, progress=progress
    )
