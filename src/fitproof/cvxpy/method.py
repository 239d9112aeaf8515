"""Solve a CVXPY problem with the engine where it is wholly recognised, and otherwise with CVXPY."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution as CvxpySolution
from scipy import sparse

from fitproof.arrays import Floats, norm
from fitproof.cvxpy.affine import Unrecognised, kinds
from fitproof.cvxpy.constraints import Constraints, cone_dual, excess_of, is_equality, read
from fitproof.cvxpy.merging import merged
from fitproof.cvxpy.pace import MOST_CONES, MOST_CONSTRAINTS, chosen_solver, has_curved_integers
from fitproof.cvxpy.parts import parts_of
from fitproof.cvxpy.terms import term_of
from fitproof.cvxpy.unknowns import Unknowns
from fitproof.display.text import Text
from fitproof.errors import FitproofError, InfeasibleError, StoppedWarning, UnboundedError
from fitproof.solve.multipliers import farkas_multipliers
from fitproof.solve.problem import Problem
from fitproof.solve.refusals import ProvedInfeasible, ProvedUnbounded
from fitproof.solve.settings import DEFAULT_TOL, Settings
from fitproof.solve.solution import Solution
from fitproof.solvers.nonconvex.mixed import MixedLinear
from fitproof.terms.term import Objective
from fitproof.threads import silenced

# Splitting gains its last digits slowly; and ten times the default gap leaves room for rounding.
_NUCLEAR_TOL, _AGREEMENT = 1e-7, 1e-7
# Some tens of last places, as a short sum leaves.
_ROUNDING = 1e-14
# The gap at which CVXPY's HiGHS stops.
_INTEGER_GAP = 1e-4
# How far out a verdict is tried on the user's own expressions.
_FAR = 1e3
_OTHER_KINDS = ("gp", "qcp", "nlp", "requires_grad")
_KEPT = WeakKeyDictionary[Any, dict[Any, Any]]()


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
        kept = _KEPT.setdefault(source, {})
        whole = source.objective.expr
        summands = whole.args if "AddExpression" in kinds(whole) else [whole]
        read_part = partial(parts_of, weights=float(sign))
        parts = merged([part for each in _read_once(kept, summands, read_part) for part in each])
        readings, cones = [], 0
        for reading in _read_once(kept, source.constraints, read):
            readings.append(reading)
            cones += len(readings[-1].sums)
            if cones > MOST_CONES and not source.is_mixed_integer():
                raise Unrecognised("it is quicker on so many cones")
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

    @property
    def is_continuous_and_flat(self) -> bool:
        """Whether every constraint is linear, and no unknown is whole."""
        is_flat = all(each.rows is not None for each in self.constraints.readings)
        return is_flat and self.problem.form.program.is_whole is None

    @property
    def default_tol(self) -> float:
        if self.is_mixed_linear:
            return _INTEGER_GAP
        return _NUCLEAR_TOL if self.problem.form.has_nuclear_norm else DEFAULT_TOL


def _read_once(kept: dict[Any, Any], sources: list[Any], reader: Any) -> Iterator[Any]:
    """What holds no parameter is read once for all of a problem's solves, as CVXPY reads it."""
    for place, source in enumerate(sources):
        if (found := kept.get((place, id(source)))) is None:
            found = source, reader(source)
            if not source.parameters():
                kept[place, id(source)] = found
        yield found[1]


class _Ending(NamedTuple):
    """A solve that gave no answer. Its causes take several solves, so they wait to be asked for."""

    problem: Problem
    options: dict[str, Any]
    otherwise: str
    may_have_cause: bool = True

    def __str__(self) -> str:
        try:
            if self.may_have_cause:
                with silenced(StoppedWarning):
                    self.problem.solve(**self.options, progress=False)
        except FitproofError as refusal:
            return f"fitproof found no answer: {refusal}".removesuffix(".")
        return self.otherwise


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
        found = Translation.of(source)
    ready = time.perf_counter()
    options: dict[str, Any] = {
        "tol": tol or found.default_tol,
        "solver": found.solver,
        "time_limit": time_limit,
    }
    # Where each solver has its turn, only a search for the cause of a stall ends the turns.
    settings = replace(Settings.of(**options), explains=found.solver is None, is_terse=True)

    def stats(steps: int | None, extra: dict[str, Any]) -> SolverStats:
        return SolverStats("fitproof", time.perf_counter() - ready, ready - began, steps, extra)

    try:
        with silenced(StoppedWarning):
            solution = found.problem._solved(found.problem.form, settings)
    except (InfeasibleError, UnboundedError) as verdict:
        ending = _Ending(found.problem, options, f"fitproof found no answer: {verdict}".rstrip("."))
        if not _fill_verdict(source, found, verdict):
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
        raise Unrecognised(
            _Ending(found.problem, options, short, bool(found.solver) and not has_answer)
        )
    _fill(source, found, solution)
    source._solver_stats = stats(solution.step_count, {"solution": solution})
    formula = found.problem.objective.formula(found.problem.intercept)
    return f"Solved by fitproof, with {solution.solver}, as: minimise {formula}"


def _fill(source: Any, found: Translation, solution: Solution) -> None:
    """Set the variables and duals as CVXPY does, if the user's own expressions confirm them."""
    is_optimal, value = (
        solution.status == "optimal",
        found.sign * (solution.objective + found.constant),
    )
    has_duals = is_optimal and not source.is_mixed_integer()
    duals = found.constraints.duals(solution.multipliers) if has_duals else {}
    values = found.unknowns.values(solution.x, solution.intercept)
    size = abs(solution.objective) + abs(found.constant)
    with _tried(source, values):
        if flaw := _flaw(source, value, duals, size):
            raise Unrecognised(f"{flaw} did not confirm fitproof's answer")
        for cone in (c for c in source.constraints if has_duals and "SOC" in kinds(c)):
            duals[cone.id] = cone_dual(cone, duals[cone.id])
    source.unpack(
        CvxpySolution(cp.OPTIMAL if is_optimal else cp.USER_LIMIT, value, values, duals, {})
    )


def _fill_verdict(source: Any, found: Translation, verdict: FitproofError) -> bool:
    """Set the status as CVXPY does, if it is proved and the user's own expressions bear it out."""
    form, duals = found.problem.form, {}

    def at(theta: Floats) -> Any:
        return _tried(source, found.unknowns.values(*form.layout.to_user(theta, None)))

    if isinstance(verdict, ProvedUnbounded):
        far = verdict.theta + verdict.way * _FAR * (1 + norm(verdict.theta)) / norm(verdict.way)
        value = form.user_objective(form.program.objective(form.loss.at(far)))
        with at(far):
            size = abs(value) + abs(found.constant)
            if _flaw(source, found.sign * (value + found.constant), {}, size):
                return False
    elif not isinstance(verdict, ProvedInfeasible):
        if not (isinstance(verdict, InfeasibleError) and found.is_mixed_linear):
            return False
    elif found.is_continuous_and_flat:
        duals = found.constraints.duals(farkas_multipliers(form, verdict.proof))
        # The constraints' weighted sum is positive everywhere within the bounds.
        for side in (-_FAR, _FAR):
            with at(form.penalty.project(side * np.cos(np.arange(form.loss.size)))):
                excesses = ((c.id, _evaluated(excess_of(c))[0]) for c in source.constraints)
                if not sum(float(np.sum(duals[key] * each)) for key, each in excesses) > 0:
                    return False
    is_endless = isinstance(verdict, ProvedUnbounded)
    status, value = (cp.UNBOUNDED, -math.inf) if is_endless else (cp.INFEASIBLE, math.inf)
    source.unpack(CvxpySolution(status, found.sign * value, {}, duals, {}))
    return True


@contextmanager
def _tried(source: Any, values: dict[int, Floats]) -> Iterator[None]:
    """With the variables at these values for a while."""
    before = {variable: variable.value for variable in source.variables()}
    for variable in before:
        variable.save_value(values[variable.id])
    try:
        yield
    finally:
        for variable, old in before.items():
            variable.save_value(old)


def _flaw(source: Any, value: float, duals: dict[int, Any], size: float) -> str:
    """A constraint that was read too tightly shows as a dual on one that has room to spare."""
    own, largest = _evaluated(source.objective.expr)
    size, miss = size + 1e-7 * largest, abs(own - value)
    if not (miss <= _AGREEMENT * size or miss <= _ROUNDING * _cancelled(source.objective.expr)):
        return "the objective as written"
    for place, constraint in enumerate(source.constraints):
        excess, largest = _evaluated(excess_of(constraint))
        reach, dual = _AGREEMENT * largest, np.abs(duals.get(constraint.id, 0.0))
        idle = (dual * np.maximum(np.abs(excess) - reach, 0)).sum()
        broken = np.abs(excess) if is_equality(constraint) else excess
        if not (broken.max() <= reach and idle <= 1e3 * _AGREEMENT * size):
            return f"constraint {place} as written"
    return ""


def _evaluated(expression: Any) -> tuple[Floats, float]:
    """Its value, and the largest of the terms that are added up in it, which sets its rounding."""
    if type(expression).__name__ == "AddExpression":
        values, sizes = zip(*map(_evaluated, expression.args), strict=True)
        return np.asarray(sum(values)), max(sizes)
    value = expression.value
    value = value.toarray() if sparse.issparse(value) else np.asarray(value)
    own = (np.abs(each.value).max() for each in expression.variables())
    return value, float(np.abs(value).max() or max(own, default=0.0))


def _cancelled(expression: Any) -> float:
    """The largest term inside its norms, whose rounding is all that an exact fit leaves."""
    if expression.is_affine():
        return _evaluated(expression)[1]
    return max(
        (_cancelled(each) for each in expression.args if not each.is_constant()), default=0.0
    )


def explain(problem: Any) -> Text:
    """Say how the last ``solve(method="fitproof")`` went, and why; before any, how it would go."""
    route = getattr(problem, "fitproof_route", None)
    if route is None:
        try:
            return Text(Translation.of(problem).problem.explain())
        except (Unrecognised, FitproofError) as reason:
            route = reason
    if isinstance(route, Exception):
        return Text(f"Left to CVXPY, because {_why(route)}")
    if isinstance(route, _Ending):
        return Text(f"The problem is {problem.status}, and {route}.")
    return Text(route)
