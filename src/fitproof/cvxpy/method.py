"""Solve a CVXPY problem with the engine where it is wholly recognised, and otherwise with CVXPY."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cvxpy.problems.problem import SolverStats

from fitproof.cvxpy.affine import Unrecognised
from fitproof.cvxpy.cones import AllCones
from fitproof.cvxpy.filling import fill, fill_verdict
from fitproof.cvxpy.pace import MOST_CONES, has_curved_integers
from fitproof.cvxpy.translation import Translation
from fitproof.display.text import Text
from fitproof.errors import FitproofError, InfeasibleError, StoppedWarning, UnboundedError
from fitproof.solve.problem import Problem
from fitproof.solve.settings import Settings
from fitproof.terms.term import Constraint
from fitproof.threads import silenced

_OTHER_KINDS = ("gp", "qcp", "nlp", "requires_grad")


class _Ending(NamedTuple):
    """A solve that gave no answer. Its causes take several solves, so they wait to be asked for."""

    found: Translation
    options: dict[str, Any]
    otherwise: str
    may_have_cause: bool = True

    def __str__(self) -> str:
        given, names = self.found.problem, self.found.unknowns.names()
        try:
            if self.may_have_cause:
                self.found.constraints.name_rows()
                is_maximum = self.found.sign < 0
                objective = -given.objective if is_maximum else given.objective
                held = [each for whole in given.constraints for each in _apart(whole)]
                terms = objective, held, given.intercept
                named = Problem(*terms, shape=given.form.shape, names=names, maximize=is_maximum)
                with silenced(StoppedWarning):
                    named.solve(**self.options, progress=False)
        except FitproofError as refusal:
            return f"fitproof found no answer: {refusal}".removesuffix(".")
        return self.otherwise


def _apart(constraint: Constraint) -> list[Constraint]:
    if isinstance(constraint, AllCones) and constraint.function.count <= MOST_CONES:
        return constraint.apart()
    return [constraint]


def solve(
    problem: Any,
    *args: Any,
    tol: float | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Any:
    """`tol` and `time_limit` are fitproof's. Every other option goes to CVXPY, if it is needed."""
    Settings.of(tol, None, time_limit)
    try:
        if other := [name for name in _OTHER_KINDS if options.get(name)]:
            raise Unrecognised(f"{other[0]}=True is CVXPY's own")
        problem.fitproof_route = _solved(problem, tol, time_limit)
    except (Unrecognised, FitproofError) as reason:
        problem.fitproof_route, options = reason.with_traceback(None), options | {"method": None}
    if options.get("verbose"):
        print(explain(problem))
    return problem.solve(*args, **options) if "method" in options else problem.value


def _why(reason: Exception) -> str:
    return (
        f"{reason}." if isinstance(reason, Unrecognised) else f"fitproof found no answer: {reason}"
    )


def _solved(source: Any, tol: float | None, time_limit: float | None) -> str | _Ending:
    began = time.perf_counter()
    with np.errstate(all="ignore"):
        found = Translation.of(source, tol is not None)
    ready = time.perf_counter()
    last = found.solvers[-1]
    options: dict[str, Any] = {
        "tol": tol or found.default_tol,
        "solver": last,
        "time_limit": time_limit,
    }
    # Where each solver has its turn, only a search for the cause of a stall ends the turns.
    settings = replace(Settings.of(**options), explains=last is None, is_terse=True)
    ended = partial(_Ending, found, options)

    def stats(steps: int | None, extra: dict[str, Any]) -> SolverStats:
        return SolverStats("fitproof", time.perf_counter() - ready, ready - began, steps, extra)

    try:
        with silenced(StoppedWarning):
            for name in found.solvers:
                solution = found.problem._solved(found.problem.form, replace(settings, solver=name))
                if solution.status == "optimal" or settings.out_of_time:
                    break
    except (InfeasibleError, UnboundedError) as verdict:
        ending = ended(f"fitproof found no answer: {verdict}".rstrip("."))
        if not fill_verdict(source, found, verdict):
            raise Unrecognised(ending) from None
        source._solver_stats = stats(None, {})
        return ending
    is_final = time_limit is not None and time.perf_counter() - ready >= time_limit
    if solution.status != "optimal" and source.is_mixed_integer() and not found.is_mixed_linear:
        is_final = is_final or not has_curved_integers()
    if solution.status != "optimal" and not (is_final and solution.certificate.feasible):
        proof = solution.certificate
        has_answer = proof.feasible and math.isfinite(proof.gap)
        short = f"fitproof's own solve ended without a proof ({proof})"
        raise Unrecognised(ended(short, last is not None and not has_answer))
    fill(source, found, solution)
    source._solver_stats = stats(solution.step_count, {"solution": solution})
    return f"Solved by fitproof, with {solution.solver}, as: {found.goal}"


def explain(problem: Any) -> Text:
    """Say how the last ``solve(method="fitproof")`` went, and why; before any, how it would go."""
    route = getattr(problem, "fitproof_route", None)
    if route is None:
        try:
            return Text(Translation.of(problem).explained())
        except (Unrecognised, FitproofError) as reason:
            route = reason
    if isinstance(route, Exception):
        return Text(f"Left to CVXPY, because {_why(route)}")
    if isinstance(route, _Ending):
        return Text(f"The problem is {problem.status}, and {route}.")
    return Text(route)
