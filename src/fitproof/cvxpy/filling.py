"""Fill in an answer or a verdict as CVXPY does, if the user's own expressions confirm it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution
from scipy import sparse

from fitproof.arrays import Floats, norm
from fitproof.cvxpy.affine import Unrecognised, kinds
from fitproof.cvxpy.constraints import cone_dual, cone_vectors, excess_of, is_equality
from fitproof.cvxpy.translation import Translation
from fitproof.errors import FitproofError, InfeasibleError
from fitproof.solve.multipliers import farkas_multipliers
from fitproof.solve.refusals import ProvedInfeasible, ProvedUnbounded
from fitproof.solve.solution import Solution

# Ten times the default gap leaves room for rounding.
_AGREEMENT = 1e-7
# Some tens of last places, as a short sum leaves.
_ROUNDING = 1e-14
# What a long sum, or one with large factors, leaves of its variables' size.
_CANCELLED = 1e-12
# How far out a verdict is tried.
_FAR = 1e3


def fill(source: Any, found: Translation, solution: Solution) -> None:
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
            duals[cone.id] = cone_dual(cone, duals[cone.id], np.abs(solution.x).max())
    source.unpack(
        CvxpySolution(cp.OPTIMAL if is_optimal else cp.USER_LIMIT, value, values, duals, {})
    )


def fill_verdict(source: Any, found: Translation, verdict: FitproofError) -> bool:
    """Set the status as CVXPY does, if it is proved and the user's own expressions bear it out."""
    form, duals = found.problem.form, {}

    def at(theta: Floats) -> Any:
        return _tried(source, found.unknowns.values(*form.layout.to_user(theta, None)))

    if isinstance(verdict, ProvedUnbounded):
        way = verdict.proof.direction
        far = verdict.theta + way * _FAR * (1 + norm(verdict.theta)) / norm(way)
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
    for each in source.constraints if duals else ():  # CVXPY 1.6 unpacks none without an answer.
        each.save_dual_value(duals[each.id])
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
        excess, largest = _excess(constraint)
        reach, dual = _AGREEMENT * largest, np.abs(duals.get(constraint.id, 0.0))
        broken = np.abs(excess) if is_equality(constraint) else excess
        if broken.max() > reach:  # A sum that is held at zero shows nothing of its terms' size.
            reach += _CANCELLED * _largest_variable(constraint)
        idle = (dual * np.maximum(np.abs(excess) - reach, 0)).sum()
        if not (broken.max() <= reach and idle <= 1e3 * _AGREEMENT * size):
            return f"constraint {place} as written"
    return ""


def _excess(constraint: Any) -> tuple[Floats, float]:
    if "SOC" not in kinds(constraint):
        return _evaluated(excess_of(constraint))
    lengths, (heads, size) = (
        np.linalg.norm(cone_vectors(constraint), axis=1),
        _evaluated(constraint.args[0]),
    )
    return lengths - heads.ravel(), max(size, lengths.max())


def _evaluated(expression: Any) -> tuple[Floats, float]:
    """Its value, and the largest of the terms that are added up in it, which sets its rounding."""
    if type(expression).__name__ == "AddExpression":
        values, sizes = zip(*map(_evaluated, expression.args), strict=True)
        return np.asarray(sum(values)), max(sizes)
    value = expression.value
    value = value.toarray() if sparse.issparse(value) else np.asarray(value)
    return value, float(np.abs(value).max() or _largest_variable(expression))


def _largest_variable(source: Any) -> float:
    return float(max((np.abs(each.value).max() for each in source.variables()), default=0.0))


def _cancelled(expression: Any) -> float:
    """The largest term inside its norms, whose rounding is all that an exact fit leaves."""
    if expression.is_affine():
        return _evaluated(expression)[1]
    return max(
        (_cancelled(each) for each in expression.args if not each.is_constant()), default=0.0
    )
