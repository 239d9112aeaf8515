"""The convex stand-ins for a problem's terms."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.solve.normal_form import NormalForm
from fitproof.terms.costs import Linear
from fitproof.terms.discrete import Integer
from fitproof.terms.matrices import Nuclear, Orthonormal
from fitproof.terms.penalties import L1, L2
from fitproof.terms.term import Constraint, Limit, Objective


def relaxed_objective(objective: Objective) -> Objective:
    return Objective(
        tuple((weight, term.relaxed()) for weight, term in objective.parts), objective.constant
    )


def relaxed_constraint(constraint: Constraint, form: NormalForm) -> Constraint:
    if isinstance(constraint, Orthonormal):
        raise InputError("Orthonormal() has no convex stand-in. Solve the problem as it is.")
    if isinstance(constraint, Integer):
        return constraint.relaxed_for(form.shape)
    if not isinstance(constraint, Limit):
        return constraint.relaxed()
    is_linear = all(isinstance(term, Linear) for term in constraint.terms)
    is_kept = all(term.relaxed() is term for term in constraint.terms)
    if is_linear or (is_kept and not constraint.is_equality):
        return constraint
    if constraint.sole is None:
        raise InputError(f"{constraint!r} has no convex stand-in. Solve the problem as it is.")
    weight, term = constraint.sole
    largest = _largest_entries(form)
    if not np.isfinite(largest).all():
        raise InputError(
            f"{constraint!r} has no convex stand-in while the coefficients are unbounded: any "
            "limit on their size would cut off answers. Add Box(lower, upper), or use a penalty."
        )
    return Limit(weight * term.relaxed_within(largest), constraint.limit)


def _largest_entries(form: NormalForm) -> Floats:
    """How large the bounds, and any limit on a plain norm, let each coefficient be."""
    largest = np.maximum(np.abs(form.penalty.lower), np.abs(form.penalty.upper))
    for each in (each for each in form.constraints if isinstance(each, Limit) and each.sole):
        weight, term = each.objective.parts[0]
        is_norm = isinstance(term, Nuclear) or (isinstance(term, L1 | L2) and term.is_plain)
        if is_norm and getattr(term, "factors", None) is None:
            largest = np.minimum(largest, each.limit / weight)
    return np.asarray(largest[form.layout.count :].reshape(form.shape))
