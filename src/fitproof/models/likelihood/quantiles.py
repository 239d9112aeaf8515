"""A fitted distribution's quantiles and total. A user's density is summed over a grid."""

from itertools import product
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.likelihood.estimate import Maximum, quietly

# A wider range of whole numbers is summed with a stride, which bounds the time.
_MOST_WHOLE = 10**5


def quantiles(found: Maximum, levels: Floats) -> Floats:
    """Those of the fitted distribution."""
    family = found.surface.family
    if family.scipy is not None:
        with quietly():
            return np.asarray(family.scipy.ppf(levels, *found.theta) + found.shift)
    points, below = cumulative(found)
    if family.discrete:
        return np.asarray(points[np.searchsorted(below, levels * below[-1])])
    return np.asarray(np.interp(levels * below[-1], below, points))


def cumulative(found: Maximum) -> tuple[Floats, Floats]:
    """Points, and the probability up to each. The last is the total.

    A formula seldom states its support, so of the usual ones this takes that with a total nearest
    1.
    """
    family, x = found.surface.family, found.surface.sample
    least, most = x.values[0], x.values[-1]
    edges = _whole_edges(least, most) if family.discrete else _edges(x.thinned(200).values)
    points = (edges[:-1] + edges[1:]) / 2
    points = np.round(points) if family.discrete else points
    with quietly():
        masses = np.exp(family.log_density(points, found.theta)) * np.diff(edges)
        masses[~np.isfinite(masses)] = 0
        supports = product((-np.inf, min(0, least), least), (np.inf, max(1, most), most))
        choices: Any = (np.cumsum(masses * (points >= a) * (points <= b)) for a, b in supports)
        below = min(choices, key=lambda sums: round(min(abs(np.log(sums[-1])), 1e3), 2))
    return points if family.discrete else edges[1:], below


def _edges(values: Floats) -> Floats:
    """Fine among the values, and geometric towards the tails and any pole at 0 or 1."""
    span = np.ptp(values) or abs(values[0]) or 1.0
    among = np.interp(np.arange(0, len(values), 0.05), np.arange(len(values)), values)
    away = span * np.geomspace(1e-15, 1e6, 1000)
    rest = [values[0] - away, values[-1] + away, np.linspace(values[0], values[-1], 1000)]
    return np.unique(np.concatenate([among, *rest, away, 1 - away, [0, 1]]))


def _whole_edges(least: float, most: float) -> Floats:
    reach = 10 * (most - least) + 100
    stride = 2 * ((most - least + 2 * reach) // _MOST_WHOLE) + 1
    return np.arange(least - reach, most + reach, stride) - stride / 2
