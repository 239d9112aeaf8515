"""The convex stand-ins for a problem's terms."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.solve.normal_form import NormalForm
from fitproof.terms.matrices import Nuclear, Orthonormal
from fitproof.terms.penalties import L1, L2
from fitproof.terms.term import Constraint, Limit, Objective


def relaxed_objective(objective: Objective) -> Objective:
    return Objective(tuple((weight, term.relaxed()) for weight, term in objective.parts))


def relaxed_constraint(constraint: Constraint, form: NormalForm) -> Constraint:
    if isinstance(constraint, Orthonormal):
        raise InputError("Orthonormal() has no convex stand-in. Solve the problem as it is.")
    if not isinstance(constraint, Limit):
        return constraint.relaxed()
    if constraint.term.relaxed() is constraint.term:
        return constraint
    largest = _largest_entries(form)
    if not np.isfinite(largest).all():
        raise InputError(
            f"{constraint!r} has no convex stand-in while the coefficients are unbounded: any "
            "limit on their size would cut off answers. Add Box(lower, upper), or use a penalty."
        )
    return constraint.weight * constraint.term.relaxed_within(largest) <= constraint.limit


def _largest_entries(form: NormalForm) -> Floats:
    """How large the bounds, and any limit on a plain norm, let each coefficient be."""
    largest = np.maximum(np.abs(form.penalty.lower), np.abs(form.penalty.upper))
    for each in (each for each in form.constraints if isinstance(each, Limit)):
        term = each.term
        is_norm = isinstance(term, Nuclear) or (
            isinstance(term, L1 | L2) and term.transform is None
        )
        if is_norm and getattr(term, "factors", None) is None:
            largest = np.minimum(largest, each.limit / each.weight)
    return np.asarray(largest[form.layout.count :].reshape(form.shape))
