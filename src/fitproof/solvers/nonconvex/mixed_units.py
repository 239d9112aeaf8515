"""The units in which HiGHS, whose tolerances are absolute, is given a mixed-integer program."""

import numpy as np

from fitproof.arrays import EPS, Floats, Mask
from fitproof.operators.sparse import entries_of
from fitproof.program.natural_sizes import natural_sizes
from fitproof.program.standard_form import StandardForm, Units, power_of_two

# The dearest and the cheapest cost have these sizes at least.
_COST_SIZE, _LEAST_COST = 2.0**16, 2.0**-6
# A unit is left as it is while it is within this factor of one.
_USUAL, _FAR = 2.0**12, 2.0**18
_STEPS, _MOST_STEPS = (1.0, 0.1, 0.01), 1e5


def mixed_units(form: StandardForm, is_whole: Mask) -> Units:
    """Whole numbers keep theirs, and so does all that is in usual ones."""
    rows, columns, values = entries_of(form.A)
    sizes = natural_sizes(form.A, [form.low, form.high], [form.lower, form.upper], is_whole)
    sizes = _unless_usual(sizes)
    terms, (amounts, counts) = np.abs(values) * sizes[columns], np.zeros((2, len(form.low)))
    np.maximum.at(amounts, rows, terms * ~is_whole[columns])
    np.maximum.at(counts, rows, terms)
    # Whole numbers' terms must stay well above the tolerances, and well below what is infinite.
    own = np.where(amounts > 0, amounts, np.clip(1.0, counts / _USUAL**2, counts))
    costs = np.abs(form.cost * sizes)
    dearest = costs.max() or _COST_SIZE
    cheapest = costs[costs > EPS * dearest].min(initial=dearest)
    objective = cost_step(costs, is_whole) or power_of_two(
        min(dearest / _COST_SIZE, cheapest / _LEAST_COST)
    )
    return Units(_unless_usual(np.where(own > 0, own, 1.0)), sizes, float(objective))


def _unless_usual(units: Floats) -> Floats:
    """Where some are far from usual, none can be trusted to be."""
    far = np.maximum(units, 1 / units)
    return np.where((far > _USUAL) | (far.max(initial=0) > _FAR), power_of_two(units), 1.0)


def cost_step(cost: Floats, is_whole: Mask) -> float | None:
    """A round amount of which the objective is always a multiple, if there is one.

    In that unit HiGHS knows that a better point is better by one, and prunes several times as much.
    """
    if cost[~is_whole].any() or not cost.any():
        return None
    for step in _STEPS:
        counts = np.abs(cost) / step
        if (
            counts.max() <= _MOST_STEPS
            and (np.abs(counts - np.round(counts)) <= 4 * EPS * counts).all()
        ):
            return step
    return None
