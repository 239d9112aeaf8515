"""Solve a CVXPY problem with the engine where it is wholly recognised, and otherwise with CVXPY."""

import math
import time
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution as CvxpySolution

from fitproof.cvxpy.affine import Unrecognised, kinds
from fitproof.cvxpy.constraints import Constraints, cone_dual, excess_of, read
from fitproof.cvxpy.merging import merged
from fitproof.cvxpy.pace import MOST_CONSTRAINTS, chosen_solver, has_curved_integers
from fitproof.cvxpy.parts import parts_of
from fitproof.cvxpy.terms import term_of
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.display.text import Text
from fitproof.errors import FitproofError, StoppedWarning
from fitproof.lazy import changed
from fitproof.solve.problem import Problem
from fitproof.solve.settings import DEFAULT_TOL, Settings
from fitproof.solve.solution import Solution
from fitproof.solvers.nonconvex.mixed import MixedLinear
from fitproof.terms.term import Objective
from fitproof.threads import silenced

# Splitting gains its last digits slowly; and ten times the default gap leaves room for rounding.
_NUCLEAR_TOL, _AGREEMENT = 1e-7, 1e-7
# Some tens of last places, as a short sum leaves.
_ROUNDING = 1e-14
# The gap at which CVXPY's HiGHS stops; and the seconds that a closer one may take.
_INTEGER_GAP, _BRIEF = 1e-4, 0.5
_OTHER_KINDS = ("gp", "qcp", "nlp", "requires_grad")


@dataclass(frozen=True, eq=False)
class Translation:
    """The user's objective is sign·(the problem's + constant)."""

    problem: Problem
    sign: int
    constant: float
    unknowns: Unknowns
    constraints: Constraints
    solver: str | None

    @classmethod
    def of(cls, source: Any) -> "Translation":
        if not source.variables() or not source.is_dcp():
            raise Unrecognised("it has no variable, or does not follow CVXPY's rules of convexity")
        if len(source.constraints) > MOST_CONSTRAINTS:
            raise Unrecognised("it is quicker on so many separate constraints")
        sign = -1 if isinstance(source.objective, cp.Maximize) else 1
        parts = merged(parts_of(source.objective.expr, float(sign)))
        readings = [read(each) for each in source.constraints]
        limited = [part for each in readings for parts in each.sums for part in parts]
        unknowns = Unknowns.of(
            source.variables(),
            parts + limited,
            [each.rows for each in readings if each.rows is not None],
        )
        terms = [term_of(part, unknowns) for part in parts]
        objective = Objective(tuple(each for term, _ in terms for each in term.parts))
        if not objective.parts:
            raise Unrecognised("its objective is constant")
        constraints = Constraints(unknowns, readings)
        is_matrix = any(p.kind == "nuclear" for p in parts + limited) or any(
            v.attributes["PSD"] for v in unknowns.variables
        )
        shape = (unknowns.matrix_shape if is_matrix else None) or (unknowns.size,)
        problem = Problem(
            objective, constraints.listed(), unknowns.intercept is not None, shape=shape
        )
        constant = sum(each for _, each in terms)
        return cls(problem, sign, constant, unknowns, constraints, chosen_solver(problem.form))

    @property
    def is_mixed_linear(self) -> bool:
        program = self.problem.form.program
        return program.is_whole is not None and MixedLinear.decline(program) is None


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
        route = _solved(problem, tol, time_limit)
    except (Unrecognised, FitproofError) as reason:
        route, options = f"Left to CVXPY, because {_why(reason)}", options | {"method": None}
    problem.fitproof_route = route
    if options.get("verbose"):
        print(route)
    return problem.solve(*args, **options) if "method" in options else problem.value


def _why(reason: Exception) -> str:
    return (
        f"{reason}." if isinstance(reason, Unrecognised) else f"fitproof found no answer: {reason}"
    )


def _solved(source: Any, tol: float | None, time_limit: float | None) -> str:
    began = time.perf_counter()
    with np.errstate(all="ignore"):
        found = Translation.of(source)
    ready = time.perf_counter()
    with silenced(StoppedWarning):
        if tol is None and found.is_mixed_linear:
            solution = _searched(found.problem, math.inf if time_limit is None else time_limit)
        else:
            tol = tol or (_NUCLEAR_TOL if found.problem.form.has_nuclear_norm else DEFAULT_TOL)
            solution = found.problem.solve(tol=tol, solver=found.solver, time_limit=time_limit)
    is_final = time_limit is not None and time.perf_counter() - ready >= time_limit
    if solution.status != "optimal" and source.is_mixed_integer() and not found.is_mixed_linear:
        is_final = is_final or not has_curved_integers()
    if solution.status != "optimal" and not (is_final and solution.certificate.feasible):
        raise Unrecognised(f"fitproof's own solve ended without a proof ({solution.certificate})")
    _fill(source, found, solution)
    source._solver_stats = SolverStats(
        "fitproof",
        time.perf_counter() - ready,
        ready - began,
        len(solution.steps),
        {"solution": solution},
    )
    formula = found.problem.objective.formula(found.problem.intercept)
    return f"Solved by fitproof, with {solution.solver}, as: minimise {formula}"


def _searched(problem: Problem, time_limit: float) -> Solution:
    """To our own gap if that is soon proved, and otherwise to CVXPY's."""
    if time_limit <= 2 * _BRIEF:
        return problem.solve(time_limit=time_limit)
    began = time.perf_counter()
    try:
        if (close := problem.solve(time_limit=_BRIEF)).status == "optimal":
            return close
    except FitproofError:
        if time.perf_counter() - began < _BRIEF / 2:  # Later, it may only have lacked the time.
            raise
    left = max(time_limit - (time.perf_counter() - began), 0.0)
    found = problem.solve(tol=10 * _INTEGER_GAP, time_limit=left)  # HiGHS is asked for a tenth.
    # It measures its gap in its own way.
    return found if found.certificate.gap <= 2 * _INTEGER_GAP else changed(found, status="stopped")


def _fill(source: Any, found: Translation, solution: Solution) -> None:
    """Set the variables and duals as CVXPY does, if the user's own expressions confirm them."""
    is_optimal, value = (
        solution.status == "optimal",
        found.sign * (solution.objective + found.constant),
    )
    has_duals = is_optimal and not source.is_mixed_integer()
    duals = found.constraints.duals(solution.multipliers) if has_duals else {}
    values = found.unknowns.values(solution.x, solution.intercept)
    before = {variable: variable.value for variable in source.variables()}
    for variable in before:
        variable.save_value(values[variable.id])
    size = abs(solution.objective) + abs(found.constant)
    try:
        if flaw := _flaw(source, value, duals, size):
            raise Unrecognised(f"{flaw} did not confirm fitproof's answer")
        for cone in (c for c in source.constraints if has_duals and "SOC" in kinds(c)):
            duals[cone.id] = cone_dual(cone, duals[cone.id])
    except Unrecognised:
        for variable, old in before.items():
            variable.save_value(old)
        raise
    source.unpack(
        CvxpySolution(cp.OPTIMAL if is_optimal else cp.USER_LIMIT, value, values, duals, {})
    )


def _flaw(source: Any, value: float, duals: dict[int, Any], size: float) -> str:
    """A constraint that was read too tightly shows as a dual on one that has room to spare."""
    size += 1e-7 * _magnitude(source.objective.expr)
    miss = abs(source.objective.value - value)
    if not (miss <= _AGREEMENT * size or miss <= _ROUNDING * _cancelled(source.objective.expr)):
        return "the objective as written"
    for place, constraint in enumerate(source.constraints):
        excess = excess_of(constraint)
        reach, dual = _AGREEMENT * _magnitude(excess), np.abs(duals.get(constraint.id, 0.0))
        idle = np.sum(dual * np.maximum(np.abs(excess.value) - reach, 0))
        broken = excess.value if "SOC" in kinds(constraint) else constraint.violation()
        if not (np.max(broken) <= reach and idle <= 1e3 * _AGREEMENT * size):
            return f"constraint {place} as written"
    return ""


def _magnitude(expression: Any) -> float:
    """The largest of the terms that are added up in an expression, which sets its rounding."""
    if type(expression).__name__ == "AddExpression":
        return max(map(_magnitude, expression.args))
    own = (
        float(abs(expression.value).max())
        if hasattr(expression.value, "max")
        else abs(expression.value)
    )
    return own or max(
        (float(np.abs(each.value).max()) for each in expression.variables()), default=0.0
    )


def _cancelled(expression: Any) -> float:
    """The largest term inside its norms, whose rounding is all that an exact fit leaves."""
    if expression.is_affine():
        return _magnitude(expression)
    return max(
        (_cancelled(each) for each in expression.args if not each.is_constant()), default=0.0
    )


def explain(problem: Any) -> Text:
    """Say how the last ``solve(method="fitproof")`` went, and why; before any, how it would go."""
    if (route := getattr(problem, "fitproof_route", None)) is not None:
        return Text(route)
    try:
        return Text(Translation.of(problem).problem.explain())
    except (Unrecognised, FitproofError) as reason:
        return Text(f"Left to CVXPY, because {_why(reason)}")
