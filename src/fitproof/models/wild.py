"""Values so far from the rest that, in a sum, the rest are lost."""

import numpy as np

from fitproof.arrays import Floats

# Samples of ordinary laws, skewed ones too, seldom leap this far from one value to the next.
_LEAP = 100.0
# Past this many typical distances, a value is wild even if others lead up to it.
_FAR = 1e5


def fences(values: Floats) -> list[tuple[float, float]]:
    """Ranges that leave out only wild values, the narrowest first. Most samples have none.

    Each fence stands well clear of the values inside it, so a wild one can be moved onto it.
    """
    # Any middle value will do, and np.median is slow on a small sample.
    ordered = np.sort(values)
    centre = ordered[len(values) // 2]
    distances = np.sort(np.abs(ordered[ordered != centre] - centre))
    outer = distances[len(distances) // 2 :]
    reaches = list(_LEAP * outer[:-1][outer[1:] > _LEAP * outer[:-1]][:3])
    if len(outer) and outer[-1] > _FAR * outer[0] < min(reaches, default=np.inf):
        reaches.insert(0, _FAR * outer[0])
    return [(float(centre - reach), float(centre + reach)) for reach in reaches]
