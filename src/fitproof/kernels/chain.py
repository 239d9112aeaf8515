"""One-dimensional total variation: its exact prox by dynamic programming, and its duals."""

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, kernel

_INF = float("inf")
_READ = "Array(float64, 1, 'C', readonly=True), "


@exact_helper
def _clip(value: float, least: float, most: float) -> float:
    return least if value < least else most if value > most else value


@exact_helper
def _put(knots: Floats, at: int, place: float, slope: float, level: float) -> None:
    knots[at, 0], knots[at, 1], knots[at, 2] = place, slope, level


@kernel(f"void({_READ * 6}float64[:, ::1], float64[::1], float64[::1])", exact=True)
def chain_prox(
    bend: Floats,
    pull: Floats,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    links: Floats,
    knots: Floats,
    tops: Floats,
    x: Floats,
) -> None:
    """Minimise Σ ½bend·x² - pull·x + l1·|x| + links·|next x - x| within the bounds, for bend > 0.

    The least cost of everything before x[i] has a piecewise linear derivative in x[i]. `knots`, of
    4n + 2 rows, is a double-ended queue of its breaks: a place, and what crossing it adds to the
    slope and the level. Each is added and removed once, so the time is linear. The last link is 0.
    """
    n = len(x)
    middle = first = end = 2 * n + 1
    zero, before = -1, 0.0
    for i in range(n):
        if before == 0:
            first, end, zero = middle, middle, -1
        # The break at zero stays in the queue for as long as zero is within its range.
        if first <= zero < end:
            knots[zero, 2] += 2 * l1[i]
        elif first == end or knots[first, 0] >= 0:
            zero = first = first - 1
            _put(knots, zero, 0.0, 0.0, 2 * l1[i])
        else:
            zero, end = end, end + 1
            _put(knots, zero, 0.0, 0.0, 2 * l1[i])
        link, least, most = links[i], lower[i], upper[i]

        slope, level = bend[i], -pull[i] - before - l1[i] + link
        while first < end and knots[first, 0] <= most:
            place = knots[first, 0]
            if place > least and slope * place + level > 0:
                most = place
                break
            slope, level = slope + knots[first, 1], level + knots[first, 2]
            least, first = max(least, place), first + 1
        bottom = _clip(-level / max(slope, bend[i]), least, most)
        bottom_slope, bottom_level = slope, level

        least, most = bottom, upper[i]
        slope, level = bend[i], -pull[i] + before + l1[i] - link
        while first < end:
            place = knots[end - 1, 0]
            if place < most and slope * place + level < 0:
                least = max(least, place)
                break
            end -= 1
            slope, level = slope - knots[end, 1], level - knots[end, 2]
            most = min(most, place)
        top = _clip(-level / max(slope, bend[i]), least, most)

        if not first <= zero < end:
            zero = first - 1 if bottom == 0 else end if top == 0 else -1
        first, end = first - 1, end + 1
        _put(knots, first, bottom, bottom_slope, bottom_level)
        _put(knots, end - 1, top, -slope, -level)
        x[i], tops[i], before = bottom, top, link
    for i in range(n - 2, -1, -1):
        x[i] = _clip(x[i + 1], x[i], tops[i])


@exact_helper
def _signed(size: float, direction: float) -> float:
    return size if direction > 0 else -size if direction < 0 else 0.0


@kernel(f"void({_READ * 6}float64[::1])", exact=True)
def refine_levels(
    bend: Floats, pull: Floats, l1: Floats, lower: Floats, upper: Floats, links: Floats, x: Floats
) -> None:
    """Recompute each run of the prox from its own data, which large links round away."""
    start, entering, force, total, least, most = 0, 0.0, 0.0, 0.0, -_INF, _INF
    for i in range(len(x)):
        value = x[i]
        force += pull[i] - bend[i] * value - _signed(l1[i], value)
        total += bend[i]
        least, most = max(least, lower[i]), min(most, upper[i])
        if l1[i] > 0:
            least, most = (
                max(least, 0.0) if value >= 0 else least,
                min(most, 0.0) if value <= 0 else most,
            )
        if links[i] > 0 and x[i + 1] == value:
            continue
        leaving = _signed(links[i], x[i + 1] - value) if links[i] > 0 else 0.0
        if least < value < most:
            value += (force + (leaving - entering)) / total
            if (value - x[start - 1]) * entering < 0:  # A tie, which rounding must not reverse.
                value = x[start - 1]
            value = _clip(value, least, most)
            for j in range(start, i + 1):
                x[j] = value
        start, entering, force, total, least, most = i + 1, leaving, 0.0, 0.0, -_INF, _INF


@exact_helper
def _slopes(x: float, l1: float, lower: float, upper: float) -> tuple[float, float]:
    least = -_INF if x <= lower else l1 if x > 0 else -l1
    return least, _INF if x >= upper else -l1 if x < 0 else l1


@kernel(f"void({_READ * 6}float64[::1], float64[::1])", exact=True)
def chain_duals(
    x: Floats,
    gradient: Floats,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    links: Floats,
    tops: Floats,
    u: Floats,
) -> None:
    """Slopes u of the links, with u[i] - u[i - 1] - gradient[i] a slope of the rest if it can be.

    Going forward finds the interval that each can lie in, and going back takes the middles.
    """
    low = high = 0.0
    for i in range(len(x)):
        least, most = _slopes(x[i], l1[i], lower[i], upper[i])
        low = _clip(low + (gradient[i] + least), -links[i], links[i])
        high = _clip(high + (gradient[i] + most), -links[i], links[i])
        if links[i] > 0 and x[i + 1] != x[i]:
            low = high = _signed(links[i], x[i + 1] - x[i])
        u[i], tops[i] = low, high
    for i in range(len(x) - 1, 0, -1):
        least, most = _slopes(x[i], l1[i], lower[i], upper[i])
        low = _clip(u[i] - (gradient[i] + most), u[i - 1], tops[i - 1])
        high = _clip(u[i] - (gradient[i] + least), u[i - 1], tops[i - 1])
        u[i - 1] = (low + high) / 2
