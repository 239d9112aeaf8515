"""A plan's slacks, prices and ranges, in the textbook's signs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Mask
from fitproof.models.planning.listing import Listing
from fitproof.models.planning.ranging import MOST_RANGED, ranges_at
from fitproof.program.program import FEASIBLE
from fitproof.program.standard_form import Units
from fitproof.solve.solution import Solution

# A sum this far below its terms is what rounding left of zero.
_ROUNDING = 1e-12
# The same for the solution of a system, in balanced units.
_DUST = 1e-11


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The two tables, which leave out the columns that do not apply.

    At a degenerate vertex a basic variable or slack is at an end. With a tie, one that is not
    basic could move at no cost.
    """

    variables: pd.DataFrame
    constraints: pd.DataFrame
    is_degenerate: bool = False
    has_tie: bool = False

    @property
    def has_prices(self) -> bool:
        return "reduced_cost" in self.variables

    @property
    def has_ranges(self) -> bool:
        return "cost_from" in self.variables


def sensitivity_of(listing: Listing, solution: Solution) -> Sensitivity:
    A, low, high = listing.A, listing.low, listing.high
    units = Units.balancing(listing.form, solution.x)
    x = _clean_plan(listing, solution.x, units)
    sizes = abs(A) @ np.abs(x)
    used = _swept(A @ x, sizes)
    side = _side_met(used, low, high, sizes)
    is_upper = (high - used <= used - low) | (low == high)
    rhs, is_binding = np.where(is_upper, high, low), side != 0
    used = np.where(is_binding, rhs, used)
    sense = np.where(low == high, "=", np.where(is_upper, "<=", ">="))
    slack = np.where(is_upper, high - used, used - low)
    columns: dict[str, Any] = {"value": x, "cost": listing.cost}
    rows = {"value": used, "sense": sense, "rhs": rhs, "slack": slack, "binding": is_binding}
    flags = False, False
    if (prices := _prices(listing, solution)) is not None:
        bound = _side_met(x, listing.lower, listing.upper, np.abs(x))
        prices = np.where(is_binding, prices, 0.0) + 0.0
        clean = _swept(prices, units.objective / units.rows, _DUST)
        is_sound = not _reduced_costs(listing, x, clean, FEASIBLE)[bound == 0].any()
        rows["shadow_price"] = prices = clean if is_sound else prices
        reduced = np.where(bound, _reduced_costs(listing, x, prices), 0.0)
        columns["reduced_cost"], sides = reduced, np.append(bound, side)
        is_priced = np.append(reduced, prices) != 0
        is_ranged = listing.is_linear and len(sides) <= MOST_RANGED
        if is_ranged and (found := ranges_at(listing, x, prices, sides, is_priced)):
            columns["cost_from"], columns["cost_to"] = _swept(found.costs.T, np.abs(listing.cost))
            ends = _side_ranges(listing, found.sides, found.is_basic[len(x) :], used, is_upper)
            rows["rhs_from"], rows["rhs_to"] = _swept(ends, sizes)
            can_move = np.append(listing.lower < listing.upper, low < high)
            is_tied = ~found.is_basic & can_move & ~is_priced
            flags = bool((found.is_basic & (sides != 0)).any()), bool(is_tied.any())
    variables = pd.DataFrame(columns, pd.Index(listing.columns, name="variable"))
    return Sensitivity(
        variables, pd.DataFrame(rows, pd.Index(listing.rows, name="constraint")), *flags
    )


def _swept(values: Floats, sizes: Floats, share: float = _ROUNDING) -> Floats:
    return np.where(np.abs(values) <= share * sizes, 0.0, values)


def _clean_plan(listing: Listing, x: Floats, units: Units) -> Floats:
    """Without what rounding left of zeros, unless the constraints tell the difference."""
    clean = np.where(x == listing.upper, x, _swept(x, units.columns, _DUST))
    clean = np.clip(clean, listing.lower, listing.upper)
    values, reach = listing.A @ clean, FEASIBLE * (abs(listing.A) @ np.abs(clean))
    met = _side_met(listing.A @ x, listing.low, listing.high, abs(listing.A) @ np.abs(x))
    low, high = (
        np.where(met > 0, listing.high, listing.low),
        np.where(met < 0, listing.low, listing.high),
    )
    return clean if ((low - reach <= values) & (values <= high + reach)).all() else x


def _side_met(values: Floats, low: Floats, high: Floats, sizes: Floats) -> Floats:
    """-1 at the lower end, 1 at the upper end, and 0 between them."""
    reach = FEASIBLE * sizes
    return np.where(values - low <= reach, -1.0, 1.0 * (high - values <= reach))


def _prices(listing: Listing, solution: Solution) -> Floats | None:
    """A multiplier is a gain, and a shadow price is a change of the objective."""
    if solution.status != "optimal" or listing.is_whole.any():
        return None
    if not listing.rows:
        return np.zeros(0)
    found = solution.multipliers[0] if solution.multipliers else None
    return None if found is None else np.asarray(-listing.sign * found)


def _reduced_costs(listing: Listing, x: Floats, prices: Floats, share: float = _ROUNDING) -> Floats:
    slope, sizes = listing.cost, np.abs(listing.cost) + abs(listing.A).T @ np.abs(prices)
    if listing.Q is not None:
        slope, sizes = slope + listing.Q @ x, sizes + abs(listing.Q) @ np.abs(x)
    return _swept(slope - listing.A.T @ prices, sizes, share)


def _side_ranges(
    listing: Listing, ranged: Floats, is_basic: Mask, used: Floats, is_upper: Mask
) -> Floats:
    """A row with slack keeps its price of 0 until its side meets its value. No two sides cross."""
    low, high, is_equal = listing.low, listing.high, listing.low == listing.high
    start = np.where(is_basic, np.where(is_upper, used, -np.inf), ranged[:, 0])
    end = np.where(is_basic, np.where(is_upper & ~is_equal, np.inf, used), ranged[:, 1])
    start = np.where(is_upper & ~is_equal, np.maximum(start, low), start)
    return np.array([start, np.where(is_upper, end, np.minimum(end, high))])
