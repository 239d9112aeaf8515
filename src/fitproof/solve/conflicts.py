"""Find a few linear constraints that cannot hold together."""

import numpy as np
from scipy import sparse

from fitproof.arrays import Indices
from fitproof.program.program import Program
from fitproof.program.standard_form import StandardForm, Units
from fitproof.solvers.programs.highs import Highs

# A weight this far below the largest is the simplex method's rounding.
_UNUSED = 1e-9


def conflict(program: Program, deadline: float) -> tuple[list[Indices], Indices] | None:
    """Each piece's rows in one conflict, and the unknowns whose bounds take part.

    Weights that add the constraints up to 0 ≤ -1 form a polyhedron, and at each of its vertices no
    constraint with a weight can be spared (Gleeson and Ryan, 1990).
    """
    form = StandardForm.of(program)
    form = form.in_units(Units.balancing(form))
    m, n = form.A.shape
    rows = sparse.vstack([form.A, sparse.eye_array(n)], format="csr")
    sides = np.concatenate([form.high, form.upper, -form.low, -form.lower])
    ends = np.flatnonzero(np.isfinite(sides))
    signs, places = np.where(ends < m + n, 1.0, -1.0), ends % (m + n)
    weighted = sparse.vstack([(sparse.diags_array(signs) @ rows[places]).T, sides[ends][None]])
    sums, none = np.append(np.zeros(n), -1.0), np.zeros(len(ends))
    # A bound costs less than a row, as it is the rows that a reader must look up.
    costs = np.where(places < m, 1.0, 1e-3)
    farkas = StandardForm(None, costs, 0.0, weighted.tocsc(), sums, sums, none, none + np.inf, ())
    if (found := Highs(farkas).vertex(deadline)) is None or not found[0].any():
        return None
    used = np.unique(places[found[0] > _UNUSED * found[0].max()])
    spans = zip([0, *form.ends], form.ends, strict=False)
    return [used[(a <= used) & (used < b)] - a for a, b in spans], used[used >= m] - m
