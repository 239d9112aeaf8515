"""The choices that the user left open: the columns' scaling, the graph and the count."""

from dataclasses import replace

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.request import Request
from fitproof.models.clustering.tuning import (
    CLEAR,
    DECISIVE,
    Candidate,
    assessed,
    clearest,
    graphs_of,
    ladder,
)
from fitproof.models.clustering.valleys import Valleys

# In standard errors: a valley that stands on its own, though many are tried, and one that need
# only back an eigengap.
_DEEP, _VISIBLE = 3.0, 1.5
# In simulations of one group of n points, the gap stays below a + b/n. In few columns a long blob
# is a chain, whose gap is 4, and one empty spot cuts it.
_FEW_COLUMNS, _CHANCE_IN_FEW, _CHANCE_IN_MANY = 3, (4.0, 1200.0), (2.0, 400.0)
# In one column any empty spot cuts the chain, and chance alone passes DECISIVE.
_CHANCE_IN_ONE = (4.0, 12_000.0)
# Beyond this many points, graphs do not fall apart by chance, and the plain gap can be trusted.
_MOST_FRAGILE = 1000
# Thinner graphs follow curves well, but break groups that overlap into fragments.
_FEWEST_FOR_VALLEYS = 11


def chosen(values: Floats, request: Request) -> tuple[Points, Candidate]:
    """Columns of unlike ranges are scaled, unless that blurs groups that are plain without it."""
    is_open = request.standardize is None and request.scale is None
    points = Points.of(values, "deviation" if request.standardize else None if is_open else "none")
    check_enough(len(points.places), request)
    found = _counted(points, request)
    if points.scaling != "range" or (found.clusters > 1 and found.clarity >= DECISIVE):
        return points, found
    # Groups far apart along one column widen it, and scaling then magnifies the others' noise.
    given = Points.of(values, "none")
    if len(given.places) < len(points.places):
        return points, found
    densest = replace(request, neighbors=ladder(len(given.places), request)[-1])
    other = clearest(assessed(graphs_of(given, densest), request), request)
    is_plain = other.clusters >= max(found.clusters, 2) and other.clarity >= DECISIVE
    if is_plain and Valleys(given, other).depths().min() >= _DEEP:
        return given, other
    return points, found


def check_enough(distinct: int, request: Request) -> None:
    if request.clusters is not None and request.clusters > distinct:
        raise InputError(
            say(
                f"clusters={request.clusters} is more than the number of distinct points, "
                f"{distinct}.",
                f"clusters={request.clusters} 超过了不同点的个数 {distinct}。",
            )
        )


def _counted(points: Points, request: Request) -> Candidate:
    """The most clusters that valleys part, or the eigengap's if those are more."""
    candidates = assessed(graphs_of(points, request), request)
    best = clearest(candidates, request)
    if request.clusters is not None:
        return best
    if best.clusters > 1:
        valleys = Valleys(points, best)
        if valleys.are_interlocked():
            return best
        if not _is_beyond_chance(points, best) and valleys.depths().min() < _VISIBLE:
            best = replace(candidates[-1], clusters=1)
    dense = [each for each in candidates if (each.neighbors or 0) >= _FEWEST_FOR_VALLEYS]

    def split_into(count: int) -> Candidate:
        options = [replace(each, clusters=count, by_valleys=True) for each in dense or candidates]
        option = max(options, key=lambda each: each.clarity)
        return option if option.clarity >= CLEAR else options[-1]

    # A deep valley needs _DEEP² points on each side.
    for count in range(min(request.max_clusters, int(len(points.places) / _DEEP**2)), 1, -1):
        if count <= best.clusters:
            break
        if (option := split_into(count)).clarity > 0:
            parted = _parted(points, option)
            if parted > best.clusters and (option := split_into(parted)).clarity > 0:
                best = option
    return best


def _parted(points: Points, found: Candidate) -> int:
    """How many groups these clusters prove: each that a valley sets off, and the rest as one."""
    depths = Valleys(points, found).depths()
    if depths.min() >= (_VISIBLE if _is_beyond_chance(points, found) else _DEEP):
        return found.clusters
    deep = int((depths >= _DEEP).sum())
    # Among the many pieces that are tried, one may stand out by chance.
    return deep + 1 if deep > 1 else 1


def _is_beyond_chance(points: Points, found: Candidate) -> bool:
    size, columns = points.places.shape
    strength = found.clarity if size <= _MOST_FRAGILE else found.gap
    if columns == 1:
        base, luck = _CHANCE_IN_ONE
        return bool(strength >= base + luck / size)
    base, luck = _CHANCE_IN_FEW if columns <= _FEW_COLUMNS else _CHANCE_IN_MANY
    return strength >= min(max(base + luck / size, CLEAR), DECISIVE)
