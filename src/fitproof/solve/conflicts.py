"""Find a few linear constraints that cannot hold together."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fitproof.arrays import Indices
from fitproof.certificate.cancelling import Sums
from fitproof.program.program import FEASIBLE, Program
from fitproof.program.smooth_part import is_linear_constraint
from fitproof.program.standard_form import StandardForm, Units
from fitproof.solvers.programs.highs import Highs

# A weight this far below the largest is the simplex method's rounding.
_UNUSED = 1e-9
# A column's sum below this share of the terms that cancel in it is a zero.
_CANCELLED = 1e-13


class Conflict(NamedTuple):
    """Each piece's rows in it, and the unknowns whose bounds take part.

    It `is_proved` if its weights cancel to rounding, and leave more than tolerances could make up.
    It `is_thin` if the rows are so nearly parallel that they may meet far away.
    """

    rows: list[Indices]
    bounded: Indices
    is_proved: bool
    is_thin: bool
    sums: Sums


def conflict(program: Program, deadline: float) -> Conflict | None:
    """One conflict among a program's constraints, if all are linear.

    Weights that add the constraints up to 0 ≤ -1 form a polyhedron, and at each of its vertices no
    constraint with a weight can be spared (Gleeson and Ryan, 1990).
    """
    if not all(map(is_linear_constraint, program.pieces)):
        return None
    form = StandardForm.of(program)
    form = form.in_units(Units.balancing(form))
    m, n = form.A.shape
    rows = sparse.vstack([form.A, sparse.eye_array(n)], format="csr")
    sides = np.concatenate([form.high, form.upper, -form.low, -form.lower])
    ends = np.flatnonzero(np.isfinite(sides))
    signs, places = np.where(ends < m + n, 1.0, -1.0), ends % (m + n)
    weighted = sparse.vstack([(sparse.diags_array(signs) @ rows[places]).T, sides[ends][None]])
    totals, none = np.append(np.zeros(n), -1.0), np.zeros(len(ends))
    # A bound costs less than a row, as it is the rows that a reader must look up.
    costs = np.where(places < m, 1.0, 1e-3)
    farkas = StandardForm(
        None, costs, 0.0, weighted.tocsc(), totals, totals, none, none + np.inf, ()
    )
    if (found := Highs(farkas).vertex(deadline)) is None or not found[0].any():
        return None
    weights = found[0] * (found[0] > _UNUSED * found[0].max())
    left, terms = farkas.A @ weights, abs(farkas.A) @ weights
    is_proved = (np.abs(left) <= _CANCELLED * terms)[:n].all() and -left[n] > FEASIBLE * terms.sum()
    used, spans = np.unique(places[weights > 0]), pairwise([0, *form.ends])
    held = [used[(a <= used) & (used < b)] - a for a, b in spans]
    sums = Sums(farkas.A.tocsr(), np.arange(n + 1) < n, weights)
    return Conflict(held, used[used >= m] - m, bool(is_proved), not sums.hold(1.0), sums)
