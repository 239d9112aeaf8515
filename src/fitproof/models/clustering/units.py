"""What each column is divided by, so that its unit does not decide the clusters."""

from typing import Literal

import numpy as np

from fitproof.arrays import Floats

Scaling = Literal["none", "range", "deviation"]

# Ranges within this factor are taken for one unit: no column can then drown the others.
_ALIKE = 3.0
# Tukey's fence for far outliers, in interquartile ranges.
_FENCE = 3.0
# A flag's one step would otherwise be a wider gap than any in a measured column.
_FEWEST_STEPS = 10
# Values that differ by less than this share of their size differ by rounding.
_ROUNDING = 1e-14


def ranges_and_steps(values: Floats) -> tuple[Floats, Floats]:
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


def are_alike(ranges: Floats) -> bool:
    """Whether the columns that vary can pass for having one unit."""
    return bool(ranges.max() <= _ALIKE * ranges[ranges > 0].min(initial=np.inf))
