"""Fit past a wild value, whose log-density leaves the other values no digits in the sum.

In a tail that is straight, as the logistic's is at a held scale, the value's distance adds only a
constant. So it can be brought nearer.
"""

from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.display.language import say
from fitproof.errors import InputError, UnboundedError
from fitproof.models.likelihood.estimate import Maximum, estimate
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.models.likelihood.options import ParameterOptions
from fitproof.models.likelihood.sample import CountedSample
from fitproof.models.likelihood.surface import Chart
from fitproof.models.wild import fences
from fitproof.tables.columns.table import shown

# A search compares heights to about this, so rounding must stay below it.
_COARSEST = 1e-5


def estimate_past_outliers(
    family: DistributionFamily, sample: CountedSample, options: ParameterOptions
) -> Maximum:
    """As `estimate`."""
    # A free scale grows to take a wild value in.
    may_swamp = family.scipy is None or "scale" in options.fixed
    ranges = fences(sample.values) if may_swamp and not family.discrete else []
    free = [j for j, name in enumerate(family.names) if name not in options.fixed]
    for low, high in ranges:
        near = np.clip(sample.values, low, high)
        try:
            found = estimate(family, replace(sample, values=near), options)
        except (InputError, UnboundedError):
            continue
        if np.isfinite(rest := _constant(found, sample, near, free)):
            return replace(found, constant=rest)
    found = estimate(family, sample, options)
    surface, theta = found.surface, found.theta
    if ranges and not found.is_global and surface.rounding(surface(theta)) > _COARSEST:
        raise InputError(
            say(
                f"The sample holds {shown(sample.values[surface.rows(theta).argmin()])}, which is "
                f"so unlikely under {family.name} that the other values are lost in rounding. "
                "Correct it, or choose a distribution with heavier tails.",
                f"样本中的 {shown(sample.values[surface.rows(theta).argmin()])} 在 {family.name} "
                "分布下概率极小，以致其他值都被舍入误差淹没。请更正该值，或改用尾部更厚的分布。",
            )
        )
    return found


def _constant(found: Maximum, sample: CountedSample, near: Floats, free: list[int]) -> float:
    """What the wild values' true places add to the log-likelihood. NaN if θ has a say in that."""
    surface, is_wild = found.surface, near != sample.values
    # Far out, rounding hides a dependence on θ that places on the way there still show.
    shares = np.append(0, np.geomspace(1e-40, 1, 41))[:, None]
    way = near[is_wild] + shares * (sample.values - near)[is_wild] - found.shift

    def falls(theta: Floats) -> Floats:
        logs = surface.family.log_density(way.ravel(), theta).reshape(way.shape)
        return np.asarray(logs - logs[0])

    here, chart = falls(found.theta), Chart.at(surface, found.theta, free)
    for step in np.diag(chart.widths()):
        if not (abs(falls(chart.point(step)) - here) <= 1e-10 + 64 * EPS * abs(here)).all():
            return np.nan
    return float(sample.counts[is_wild] @ here[-1])
