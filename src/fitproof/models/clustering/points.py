"""The distinct rows of the data, scaled so that no column's unit decides the clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fitproof.arrays import SMALLEST, Floats, Indices
from fitproof.models.clustering.neighbours import nearest, tree_of

Scaling = Literal["none", "range", "deviation"]

# Ranges within this factor are taken for one unit: no column can then drown the others.
_ALIKE = 3.0
# Tukey's fence for far outliers, in interquartile ranges.
_FENCE = 3.0
# A flag's one step would otherwise be a wider gap than any in a measured column.
_FEWEST_STEPS = 10
# Values that differ by less than this share of their size differ by rounding.
_ROUNDING = 1e-14
# Squares of coordinates this large still add up without overflow.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Points:
    """Row i of the data is `centre + unit * places[of_row[i]]`; a place has `copies` rows.

    `steps` is what each column of the places was rounded to, or 0.
    """

    places: Floats
    copies: Floats
    of_row: Indices
    centre: Floats
    unit: Floats
    steps: Floats
    scaling: Scaling

    @classmethod
    def of(cls, values: Floats, scaling: Scaling | None) -> "Points":
        """With no `scaling` given, it is by range unless the ranges are alike."""
        centre = np.median(values, axis=0)
        moved = values - centre
        reach = np.abs(moved).max(axis=0)
        ranges, steps = _ranges_and_steps(values)
        scaling = scaling or ("none" if _are_alike(ranges) else "range")
        if scaling == "deviation":
            reach[reach == 0] = 1
            unit = reach * (moved / reach).std(axis=0)
            unit[unit == 0] = 1
        elif scaling == "range":
            moved[:, ranges == 0] = 0
            unit = np.where(ranges > 0, np.maximum(ranges, reach / _FARTHEST), _FARTHEST)
        else:
            unit = np.full(len(reach), reach.max() or 1.0)
        places, of_row = _distinct(moved / unit)
        # In a tree's order, neighbours lie close in memory, and every later step is faster.
        order = tree_of(places).indices
        of_row = np.argsort(order)[of_row]
        copies = np.bincount(of_row).astype(np.float64)
        return cls(places[order], copies, of_row, centre, unit, steps / unit, scaling)

    @cached_property
    def unrounded(self) -> Floats:
        """The places, spread over the empty gaps that rounding left between a column's values."""
        if not self.steps.any():
            return self.places
        noise = np.random.default_rng(0).random(self.places.shape) - 0.5
        return np.asarray(self.places + self.steps * noise)

    @property
    def vertices(self) -> Floats:
        """Where the graph is built. Scaling must not make a cluster of each value of a count."""
        return self.unrounded if self.scaling == "range" else self.places

    def neighbours(self, count: int) -> tuple[Floats, Indices]:
        """The distances to the nearest other places, nearest first, and which those are."""
        distances, which = nearest(self.vertices, self.vertices, count + 1)
        return np.maximum(distances[:, 1:], SMALLEST), which[:, 1:]

    def closest_to(self, values: Floats) -> Indices:
        """The place nearest to each new row."""
        with np.errstate(over="ignore"):
            scaled = np.clip((values - self.centre) / self.unit, -_FARTHEST, _FARTHEST)
        return nearest(self.places, scaled, 1)[1][:, 0]


def _ranges_and_steps(values: Floats) -> tuple[Floats, Floats]:
    """Each column's range without far outliers, and the step to which it was rounded.

    Groups widen a column's standard deviation, so dividing by that shrinks just the columns that
    show them, and blows up those that are nearly constant. The range does much less of either.
    The step is 0 where few values repeat, and both are 0 for a constant column.
    """
    ranges, steps = np.zeros((2, values.shape[1]))
    for j, column in enumerate(values.T):
        ordered = np.sort(column)
        distinct = ordered[np.r_[True, np.diff(ordered) > _ROUNDING * np.abs(ordered[1:])]]
        if (last := len(distinct) - 1) > 0:
            low, high = distinct[last // 4], distinct[last - last // 4]
            margin = _FENCE * (high - low)
            usual = distinct[(distinct >= low - margin) & (distinct <= high + margin)]
            if 2 * len(distinct) <= len(column):
                steps[j] = np.quantile(np.diff(usual), 0.5, method="lower")
            ranges[j] = max(usual[-1] - usual[0], _FEWEST_STEPS * steps[j])
    return ranges, steps


def _are_alike(ranges: Floats) -> bool:
    """Whether the columns that vary can pass for having one unit."""
    return bool(ranges.max() <= _ALIKE * ranges[ranges > 0].min(initial=np.inf))


def _distinct(values: Floats) -> tuple[Floats, Indices]:
    order = np.argsort(values[:, 0])
    if not np.diff(values[order, 0]).all():
        order = np.lexsort(values.T[::-1])
    ordered = values[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    of_row = np.empty(len(values), np.intp)
    of_row[order] = np.cumsum(is_new) - 1
    return ordered[is_new], of_row
