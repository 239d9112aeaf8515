"""Families with parameters that only cut the support short.

The tighter the cut, the likelier the sample, so each such end lies on the sample's extreme value.
"""

from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.models.likelihood.surface import Surface, changed

# For each such parameter, the place among the sample's values at which it ends.
_CUTS = {
    "truncexpon": {"b": -1},
    "truncnorm": {"a": 0, "b": -1},
    "truncpareto": {"c": -1},
    "truncweibull_min": {"a": 0, "b": -1},
}


def cuts_of(surface: Surface, free: list[int]) -> dict[int, int]:
    """Those that are free and have no bounds of the user's, by their place in θ."""
    family = surface.family
    known = {} if surface.sample.step else _CUTS.get(family.key or "", {})
    return {
        j: known[name]
        for j, name in enumerate(family.names)
        if name in known and j in free
        if (surface.lower[j], surface.upper[j]) == family.domains[name]
    }


def tightened(surface: Surface, cuts: dict[int, int], theta: Floats) -> Floats:
    """θ with its cuts on the sample's ends, and a hair outside them for rounding."""
    (loc, scale), places = theta[-2:], np.array(list(cuts.values()))
    ends = (surface.sample.values[places] - loc) / scale
    return changed(theta, list(cuts), ends + np.where(places, 4, -4) * EPS * abs(ends))


def following(surface: Surface, cuts: dict[int, int]) -> Surface:
    """The surface on which the cuts follow loc and scale, whatever θ says of them."""

    def log_density(x: Floats, theta: Floats) -> Floats:
        return surface.family.log_density(x, tightened(surface, cuts, theta))

    return replace(surface, family=replace(surface.family, log_density=log_density))
