"""Give running totals variables of their own, as CVXPY does.

A search in whole numbers then sees each period's balance, and its cuts are far stronger.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp

from fitproof.cvxpy.affine import kinds


def with_running_totals(source: Any) -> Any:
    """The same problem, with a variable and its balances for each `cumsum`."""
    found = {
        id(atom): atom for each in (source.objective, *source.constraints) for atom in _sums(each)
    }
    if not found:
        return source
    totals = {key: cp.Variable(atom.shape, name="cumsum") for key, atom in found.items()}
    rules = [each.tree_copy(totals) for each in source.constraints]
    for key, atom in found.items():
        total, steps = totals[key], atom.args[0].tree_copy(totals)
        if total.ndim == 2 and atom.axis % 2:
            total, steps = total.T, steps.T
        rules += [total[:1] == steps[:1], total[1:] == total[:-1] + steps[1:]]
    return cp.Problem(source.objective.tree_copy(totals), rules)


def _sums(expression: Any) -> Iterator[Any]:
    if "cumsum" in kinds(expression) and expression.axis is not None:
        is_long = 1 <= expression.ndim <= 2 and expression.shape[expression.axis] > 2
        if is_long and expression.is_affine() and not expression.is_constant():
            yield expression
    for each in expression.args:
        yield from _sums(each)
