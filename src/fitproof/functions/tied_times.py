"""Tell times that differ by rounding from times that truly differ."""

import numpy as np

from fitproof.arrays import EPS, Floats, Mask

# A duration is often the difference of two far larger numbers, which can cost half its digits.
HALF_THE_DIGITS = EPS**0.5
# A time that is asked for is an event's time within this share. t - 1e-9 still means just before t.
SAME_STEP = 1e-11
# Rounding leaves tight clumps with wide gaps between. Times that are merely close are not so.
_TIGHT = 1e-6
# A time this far below the usual one has the rounding of its larger fellows, as zero does.
_NEAR_ZERO = 1e-5


def with_ties_restored(time: Floats) -> Floats:
    """Give each clump of times that only rounding can have parted its earliest member's value.

    A clump spans less than 1.5e-8 of its size, and a millionth of its distance from any other
    time. No test depends on the unit, and two whole numbers always stay apart.
    """
    values = np.unique(time)
    if len(values) < 2:
        return time
    gaps, sizes = np.diff(values), np.abs(values[1:])
    room = HALF_THE_DIGITS * np.maximum(sizes, _NEAR_ZERO * sizes[(len(sizes) - 1) // 2])
    if not (joined := gaps <= room).any():
        return time
    is_whole = values == np.rint(values)
    joined &= ~(is_whole[1:] & is_whole[:-1])
    joined &= _is_in_a_clump(values, joined, room) | (gaps <= 2 * EPS * sizes)
    if not joined.any():
        return time
    # Only the later members are looked up, as there are often few.
    later = values[1:][joined]
    earliest = values[np.append(True, ~joined)][np.cumsum(~joined)[joined]]
    place = np.minimum(np.searchsorted(later, time), len(later) - 1)
    return np.where(later[place] == time, earliest[place], time)


def spells_with_ties_restored(time: Floats, entry: Floats | None) -> tuple[Floats, Floats | None]:
    """The same for times and any entries together, since one row's end is another's entry."""
    if entry is None:
        return with_ties_restored(time), None
    both = with_ties_restored(np.append(time, entry))
    return both[: len(time)], both[len(time) :]


def snapped(times: Floats, known: Floats, tolerance: float) -> Floats:
    """Each time, or the known one that it would form a clump with, within the share `tolerance`."""
    known = np.unique(known)
    above = np.minimum(np.searchsorted(known, times), len(known) - 1)
    below = np.maximum(above - 1, 0)
    place = np.where(np.abs(known[above] - times) <= np.abs(known[below] - times), above, below)
    nearest = known[place]
    room = np.minimum(tolerance * np.abs(nearest), _TIGHT * _isolation(known, known)[place])
    are_whole = (times == np.rint(times)) & (nearest == np.rint(nearest))
    return np.where((np.abs(nearest - times) <= room) & ~are_whole, nearest, times)


def _isolation(first: Floats, last: Floats) -> Floats:
    """The distance from each run of times to the nearest other."""
    if len(first) == 1:  # With nothing to go by, timestamps within a second must still differ.
        return _TIGHT * np.abs(last)
    between = np.concatenate([[np.inf], first[1:] - last[:-1], [np.inf]])
    return np.asarray(np.minimum(between[1:], between[:-1]))


def _is_in_a_clump(values: Floats, joined: Mask, room: Floats) -> Mask:
    """For each gap, whether the run of joined values that holds it is narrow and stands alone."""
    first, last = values[np.append(True, ~joined)], values[np.append(~joined, True)]
    run, apart = np.cumsum(~joined), _isolation(first, last)
    return np.asarray((last - first)[run] <= np.minimum(_TIGHT * apart[run], room))
