"""State a problem, solve it, explain it, or judge an answer to it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.certificate.certificate import Certificate
from fitproof.display.text import Text
from fitproof.errors import InputError
from fitproof.solve.dispatch import SOLVERS
from fitproof.solve.driver import Attempt, Driver, Settings
from fitproof.solve.normal_form import NormalForm, as_constraints
from fitproof.solve.progress import Progress
from fitproof.solve.solution import Solution, certificate_of, described, solution_of, warn_stopped
from fitproof.terms.joined import join
from fitproof.terms.term import Constraint, Objective, as_objective
from fitproof.threads import own_threads

Constraints = Sequence[Constraint] | Constraint | None


class Problem:
    """Minimise an objective over the coefficients w, subject to constraints.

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
    ) -> None:
        self.objective = as_objective(objective, "The objective")
        if not isinstance(intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, not {intercept!r}.")
        self.constraints, self.intercept = as_constraints(subject_to), bool(intercept)
        self.form = NormalForm.of(self.objective, self.constraints, self.intercept, shape)

    def solve(
        self,
        *,
        tol: float | None = None,
        solver: str | None = None,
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
        solver : str, optional
            An algorithm that `explain` lists. By default, the first that takes the problem.
        start : array_like or Solution, optional
            Coefficients to start from.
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
        settings = Settings.of(tol, solver, time_limit).suited_to(self.form)
        attempt = self._attempt(settings, start, progress)
        solution = described(solution_of(self.form, attempt, settings), self.form, attempt)
        if solution.status == "stopped":
            warn_stopped("The solve", solution.certificate.gap, settings)
        return solution

    def _attempt(self, settings: Settings, start: Any, progress: bool | None) -> Attempt:
        form, theta = self.form, None
        if isinstance(start, Solution):
            theta = form.from_user(start.x, start.intercept, "start")
        elif start is not None:
            theta = form.from_user(start, 0.0, "start")
            theta[: form.layout.count] = form.layout.start
        with own_threads(), Progress("Solving", 1, progress) as bar:
            return Driver(form, settings, bar).solve(form.program, theta)

    def certify(
        self, x: ArrayLike, intercept: float | None = None, *, tol: float | None = None
    ) -> Certificate:
        """Judge anyone's answer: the objective at `x` against a proved lower bound.

        The problem is solved to find the bound, so the gap is tight even for a poor answer.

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
        form, tol = self.form, Settings.of(tol, None, None).suited_to(self.form).tol
        usual = Settings.of(None, None, None).suited_to(form).tol
        theta = form.from_user(x, intercept if self.intercept else 0.0, "x")
        best = self._attempt(Settings(min(tol, usual) / 10), None, None)
        with own_threads():
            value = form.program.objective(form.loss.evaluate_closely(theta))
            whole = join(form.program, best.point) if form.program.pieces else best.point
            rounding = whole.loss.rounding(whole)
            violation = form.program.violation(theta)
        value = math.inf if math.isnan(value) else value
        lower = best.bound.objective - best.bound.excess
        bound = replace(
            best.bound,
            objective=value,
            excess=max(value - lower, 0.0),
            rounding=rounding,
            violation=violation,
        )
        found = certificate_of(form, bound, tol)
        outside = float(np.abs(theta - form.penalty.project(theta)).max(initial=0))
        return replace(
            found,
            lower_bound=form.user_objective(lower),
            violation=max(violation, outside),
            feasible=found.feasible and not outside,
        )

    def explain(self) -> str:
        """The formula as solved, the solver chosen, and why the others declined."""
        form, program = self.form, self.form.program
        lines = [f"minimise    {self.objective.formula(self.intercept)}"]
        lines += [f"subject to  {each.formula(self.intercept)}" for each in self.constraints]
        over = f"{np.prod(form.shape)} coefficients w{' and a free intercept b' * self.intercept}"
        if form.term is not None:
            X = form.term.matrix
            kind = "an operator" if not X.is_explicit else "sparse" if X.is_sparse else "dense"
            over += f", with X {kind}, {X.shape[0]} × {X.shape[1]}"
        lines.append(f"over        {over}")
        reasons = {solver: solver.decline(program) for solver in SOLVERS}
        takers = [solver for solver, reason in reasons.items() if reason is None]
        lines += [f"solver      {solver.name}: {solver.description}" for solver in takers[:1]]
        lines += [f"in reserve  {solver.name}: {solver.description}" for solver in takers[1:]]
        lines += [f"declined    {solver.name}: {why}" for solver, why in reasons.items() if why]
        return Text("\n".join(lines))


def minimize(
    objective: Objective,
    subject_to: Constraints = (),
    intercept: bool = False,
    *,
    tol: float | None = None,
    solver: str | None = None,
    start: ArrayLike | Solution | None = None,
    time_limit: float | None = None,
    progress: bool | None = None,
    shape: tuple[int, ...] | None = None,
) -> Solution:
    """Minimise loss + penalties subject to constraints, and prove how good the answer is.

    This is ``Problem(objective, subject_to, intercept, shape=shape).solve(...)``; see both.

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
