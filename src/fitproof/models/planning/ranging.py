"""How far a linear program's costs and right sides can move before its vertex changes."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.models.planning.listing import Listing
from fitproof.program.standard_form import Units
from fitproof.solvers.programs.highs import Highs

# Ranging solves a system for each row and column, and cannot be interrupted.
MOST_RANGED = 20_000
# Ten times HiGHS's own tolerance, in balanced units.
_SAME = 1e-6


class Ranges(NamedTuple):
    """`costs` and `sides` have a row of two ends for each variable and each constraint."""

    costs: Floats
    sides: Floats
    is_basic: Mask


def ranges_at(
    listing: Listing, x: Floats, prices: Floats, sides: Floats, is_priced: Mask
) -> Ranges | None:
    """For a basis that gives this very plan and these prices; None if there is none.

    The variables come before the constraints in `sides`, which is -1 where a lower end is met and
    1 where an upper one is, and in `is_priced`, which says where a price is not zero.
    """
    sign, n = listing.sign, len(x)
    if not listing.A.nnz:  # HiGHS would keep no basis, so it gets a row that limits nothing.
        A = sparse.vstack([listing.A, sparse.csr_array(np.ones((1, n)))], format="csr")
        low, high = np.append(listing.low, -np.inf), np.append(listing.high, np.inf)
        more = np.append(prices, 0), np.append(sides, 0), np.append(is_priced, False)
        idle = ranges_at(replace(listing, A=A, low=low, high=high), x, *more)
        return idle and Ranges(idle.costs, idle.sides[:-1], idle.is_basic[:-1])
    units = Units.balancing(listing.form, x)
    form, target = listing.form.in_units(units), units.into(x, -sign * prices)
    # A tie may lead to another vertex. With all the ends that are met held fast, it cannot.
    lower, upper = np.append(form.lower, form.low), np.append(form.upper, form.high)
    held = np.where(sides > 0, upper, lower), np.where(sides < 0, lower, upper)
    first = Highs(
        replace(form, lower=held[0][:n], upper=held[1][:n], low=held[0][n:], high=held[1][n:])
    )
    if _vertex(first, ~is_priced, sides) is None:
        return None
    basis = first.model.getBasis()
    is_basic = np.array([each.name == "kBasic" for each in basis.col_status + basis.row_status])
    highs = Highs(form)
    found = _vertex(highs, is_basic, sides)
    if found is None or highs.model.getInfo().simplex_iteration_count:
        return None
    if not all(np.allclose(*pair, _SAME, _SAME) for pair in zip(found, target, strict=True)):
        return None
    status, ranging = highs.model.getRanging()
    if status.name == "kError":
        return None
    costs = _ends(ranging.col_cost_dn, ranging.col_cost_up)[:n]
    costs = np.sort(sign * units.objective * costs / units.columns[:, None])
    rights = _ends(ranging.row_bound_dn, ranging.row_bound_up) * units.rows[:, None]
    return Ranges(costs, rights, is_basic)


def _vertex(highs: Highs, is_basic: Mask, sides: Floats) -> tuple[Floats, Floats] | None:
    """From this basis. Of too many basic columns, HiGHS keeps some that are independent."""
    import highspy

    kinds, basis, n = highspy.HighsBasisStatus, highspy.HighsBasis(), highs.model.getNumCol()
    choices = [kinds.kLower, kinds.kZero, kinds.kUpper, kinds.kBasic]
    states = [choices[k] for k in np.where(is_basic, 3, sides + 1).astype(int)]
    basis.col_status, basis.row_status, basis.alien = states[:n], states[n:], True
    highs.model.setBasis(basis)
    return highs.vertex(math.inf, solver="simplex", presolve="off")


def _ends(down: Any, up: Any) -> Floats:
    return np.column_stack([down.value_, up.value_])
