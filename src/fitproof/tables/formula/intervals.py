"""The intervals of cut(), placed and named as in R."""

from itertools import pairwise
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say

# More intervals are a slip of the keys, such as a break given as their number.
_MOST_INTERVALS = 1000


def even_breaks(x: Floats, count: Any) -> list[float]:
    """Of equal lengths, but for a thousandth of the range more at both ends."""
    if not isinstance(count, int) or not 2 <= count <= _MOST_INTERVALS:
        raise ValueError(
            say(
                f"give the breaks, or a number of intervals from 2 to {_MOST_INTERVALS}",
                f"请给出分点，或 2 至 {_MOST_INTERVALS} 之间的区间个数",
            )
        )
    low, high = float(x.min()), float(x.max())
    breaks, margin = np.linspace(low, high, count + 1), (high - low) / 1000
    return [low - margin, *breaks[1:-1].tolist(), high + margin]


def intervals(x: Floats, ends: Any, options: dict[str, Any]) -> tuple[Indices, list[str]]:
    """Each value's interval, which is -1 outside them all, and their names."""
    breaks = np.sort(np.array(ends, np.float64, ndmin=1))
    if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
        raise ValueError(
            say("it needs two or more breaks, all different", "分点须有两个以上且互不相同")
        )
    is_right, is_closed = options.get("right", True), options.get("include.lowest", False)
    codes = np.searchsorted(breaks, x, "left" if is_right else "right") - 1
    if is_closed:
        codes[x == breaks[0 if is_right else -1]] = 0 if is_right else len(breaks) - 2
    codes[codes == len(breaks) - 1] = -1
    for digits in range(min(int(options.get("dig.lab", 3)), 17), 18):
        texts = [f"{each + 0:.{digits}g}".replace("inf", "Inf") for each in breaks]
        if len(set(texts)) == len(texts):
            break
    names = [f"({a},{b}]" if is_right else f"[{a},{b})" for a, b in pairwise(texts)]
    if is_closed:
        outer = 0 if is_right else -1
        names[outer] = f"[{names[outer][1:-1]}]"
    return codes, names
