"""What a search has found, when it is no smooth peak: a bound, an edge, a kink, or no maximum."""

from collections import defaultdict
from itertools import permutations, product

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import joined, local, say
from fitproof.errors import InputError, UnboundedError
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.models.likelihood.newton import SMOOTH, Peak, along, climb
from fitproof.models.likelihood.search import search
from fitproof.models.likelihood.surface import Chart, Surface, changed

_ADVICE = say(
    "Hold or bound what runs away, or choose another distribution.",
    "请固定发散的参数或限定其范围，或改用其他分布。",
)
_LIMITS = {
    ("t", "df"): say(
        "The sample's tails are no heavier than the normal's: fit norm.",
        "样本的尾部并不比正态分布更厚，请拟合 norm。",
    ),
    ("nbinom", "n"): say(
        "The sample's variance does not exceed its mean: fit poisson.",
        "样本方差不大于均值，请拟合 poisson。",
    ),
    ("betabinom", "a"): say(
        "The sample varies no more than a binomial one: fit binom.",
        "样本的变异不大于二项分布，请拟合 binom。",
    ),
}


class Spike(UnboundedError):
    """The likelihood itself goes to infinity, which leaves a peak elsewhere worth having."""


def no_maximum(surface: Surface, ends: dict[str, float], is_infinite: bool) -> UnboundedError:
    """The refusal for parameters that run to these ends."""
    family = surface.family
    moves = " and ".join(f"{name} {_course(family, name, end)}" for name, end in ends.items())
    if is_infinite:
        return _spike(surface, moves, list(ends))
    known = (_LIMITS.get((family.key or "", name)) for name in ends if ends[name] == np.inf)
    return UnboundedError(
        say(
            f"The likelihood of {family.name} has no maximum: it keeps rising as {moves}. ",
            f"{family.name} 的似然没有最大值：随着 {moves}，似然持续上升。",
        )
        + local(next(filter(None, known), _ADVICE)),
        list(ends),
    )


def _spike(surface: Surface, moves: str, names: list[str]) -> Spike:
    is_constant = len(surface.sample.values) == 1
    return Spike(
        say(
            f"The likelihood of {surface.family.name} grows without limit as {moves}. ",
            f"随着 {moves}，{surface.family.name} 的似然无限增大。",
        )
        + (
            say("All the sample's values are the same.", "样本的所有值都相同。")
            if is_constant
            else local(_ADVICE)
        ),
        names,
    )


def _course(family: DistributionFamily, name: str, end: float) -> str:
    if np.isinf(end):
        return (
            say("goes to infinity", "趋于正无穷")
            if end > 0
            else say("goes to minus infinity", "趋于负无穷")
        )
    if family.scipy is not None and name == "loc":
        return say(
            f"nears the sample's {'least' if family.scipy.a >= 0 else 'extreme'} value",
            f"趋近样本的{'最小值' if family.scipy.a >= 0 else '极值'}",
        )
    return say(f"nears {end:.6g}", f"趋近 {end:.6g}")


def pin(surface: Surface, theta: Floats, free: list[int]) -> tuple[Floats, dict[int, str]]:
    """Put parameters on the bounds, and the edges of the support, that they press against."""
    kinds: dict[int, str] = {}
    outward: dict[int, float] = {}
    for j in free:
        height = surface(theta)
        level = height - surface.rounding(height)
        for bound in (surface.lower[j], surface.upper[j]):
            if surface(there := changed(theta, j, bound)) >= level and _matters(surface, there, j):
                theta, kinds[j] = there, "bound"
                break
        else:
            width = _plain_width(surface, theta, j)
            for side in (width, -width):
                edge = _edge(surface, theta, j, side)
                if edge is not None and surface(edge) >= level:
                    _refuse_pole(surface, edge, j, side)
                    theta, kinds[j], outward[j] = edge, "edge", side
    _refuse_shared_edge(surface, theta, outward)
    return theta, kinds


def peak_on_bound(surface: Surface, theta: Floats, free: list[int]) -> tuple[Peak, int] | None:
    """Where a ridge ends on a bound that is allowed: the others' peak, and who is on the bound."""
    height = surface(theta)
    for j, ends in product(free, (surface.lower, surface.upper)):
        others = [k for k in free if k != j]
        peak = climb(Chart.at(surface, changed(theta, j, ends[j]), others), 1e-9)
        is_higher = peak is not None and peak.height >= height - surface.rounding(height)
        if peak and is_higher and _matters(surface, peak.chart.origin, j):
            return peak, j
    return None


def _plain_width(surface: Surface, theta: Floats, j: int) -> float:
    chart = Chart.at(surface, theta, [j])
    return float(chart.widths()[0] * chart.stretch[0])


def _matters(surface: Surface, theta: Floats, j: int) -> bool:
    width, height = _plain_width(surface, theta, j), surface(theta)
    return any(-np.inf < surface(changed(theta, j, theta[j] + s)) < height for s in (width, -width))


def _edge(surface: Surface, theta: Floats, j: int, side: float) -> Floats | None:
    """The last point at which the whole sample is possible, if that is close by."""
    inside = theta[j]
    outside = inside + np.copysign(max(1e-3 * abs(side), 4 * np.spacing(abs(inside))), side)
    is_allowed = surface.lower[j] < outside < surface.upper[j]
    if not is_allowed or np.isfinite(surface(changed(theta, j, outside))):
        return None
    for _ in range(60):
        if (middle := (inside + outside) / 2) in (inside, outside):
            break
        is_inside = np.isfinite(surface(changed(theta, j, middle)))
        inside, outside = (middle, outside) if is_inside else (inside, middle)
    return changed(theta, j, inside)


def _refuse_pole(surface: Surface, edge: Floats, j: int, side: float) -> None:
    """Towards a pole the height gains as much in each decade. Towards an edge it gains less."""
    step = np.copysign(max(1e-11 * abs(side), 2 * np.spacing(abs(edge[j]))), side)
    at, near, far = (surface(changed(edge, j, edge[j] - k * step)) for k in (0, 16, 256))
    if at - near > max(1e-4, (near - far) / 4):
        name = surface.family.names[j]
        raise _spike(
            surface,
            say(
                f"{name} brings the support's end to a value of the sample",
                f"{name} 使支撑集的端点逼近某个样本值",
            ),
            [name],
        )


def _refuse_shared_edge(surface: Surface, theta: Floats, outward: dict[int, float]) -> None:
    """An edge that moves with another parameter can be followed, so this may be no maximum."""
    for i, j in permutations(outward, 2):
        eased = changed(theta, i, theta[i] - outward[i])
        if not np.isfinite(surface(eased)) or _edge(surface, eased, j, outward[j]) is None:
            names = surface.family.names
            raise InputError(
                say(
                    f"The likelihood of {surface.family.name} is greatest where its support ends "
                    f"on a value of the sample, and {names[i]} and {names[j]} both move that end. "
                    "Hold one of them with fixed=.",
                    f"{surface.family.name} 的似然在支撑集端点恰为某个样本值时最大，而 {names[i]} "
                    f"和 {names[j]} 都会移动该端点。请用 fixed= 固定其中一个。",
                )
            )


def refuse_runaway(surface: Surface, theta: Floats, free: list[int], start: Floats) -> None:
    """Refuse parameters that can go on the way they came, at no loss once the others adapt."""
    ridge = _Ridge(Chart.at(surface, theta, free), start)
    fates: dict[str, dict[str, float]] = defaultdict(dict)
    for k, j in enumerate(free):
        fate, side = ridge.fate(k)
        fates[fate][surface.family.names[j]] = ridge.ends[side > 0][k]
    if fates["spike"]:
        raise no_maximum(surface, fates["spike"], is_infinite=True)
    if names := list(fates["bystander"]):
        raise _spike(
            surface, say(f"{' and '.join(names)} change", f"{joined(names)} 的变化"), names
        )
    if fates["limit"]:
        raise no_maximum(surface, fates["limit"], is_infinite=False)
    if names := list(fates["level"]):
        raise InputError(
            say(
                f"The sample cannot determine {' and '.join(names)}: other values are just as "
                f"likely. Hold {'one of them' if names[1:] else 'it'} with fixed=.",
                f"样本无法确定 {joined(names)}：其他取值的似然同样大。请用 fixed= "
                f"固定{'其中一个' if names[1:] else '它'}。",
            )
        )


class _Ridge:
    """The profile of each parameter about the end of a search."""

    def __init__(self, chart: Chart, start: Floats) -> None:
        self.chart, self.ends = chart, (chart.lower, chart.upper)
        self.travel = np.nan_to_num(-chart.place(start), posinf=40, neginf=-40)
        self.steps = np.where(chart.curved, 2, 3 * np.maximum(chart.widths(), abs(self.travel)))

    def rise(self, k: int, distance: float) -> float:
        chart, travel = self.chart, self.travel
        guesses = [chart.axis(k, distance)]
        if travel[k]:  # The others may be best sought on the line that the search came by.
            guesses.append(np.nan_to_num(travel * (distance / travel[k])))
        others = [j for j in chart.free if j != chart.free[k]]
        best = search(chart.surface, chart.point(max(guesses, key=chart)), others)
        return chart.surface(best) - chart.height

    def fate(self, k: int) -> tuple[str, float]:
        """What becomes of the likelihood as a parameter goes on, and the direction of that."""
        travel, is_curved = self.travel[k], self.chart.curved[k]
        step = float(np.copysign(self.steps[k], travel))
        slack = 1e-3 if is_curved and abs(travel) > 7 else 1e-5
        if (ahead := self.rise(k, step)) < -slack:
            return "falls", step
        if ahead > 0.05:
            # What the others gain in a spike of their own is not this parameter's doing.
            return "bystander" if self.rise(k, 0.0) > ahead / 2 else "spike", step
        if ahead > slack or (travel and self.rise(k, -travel) < -1e-6):
            return "limit", step
        for far, side in product((8, 20) if is_curved else (1,), (step, -step)):
            if -np.inf < self.rise(k, -side * far) < -1e-4:
                return "limit", side
        return "level", step


def kinks(surface: Surface, theta: Floats, free: list[int]) -> tuple[Floats, list[int]]:
    """The parameters with no curvature to measure. Each moves to a sample value if that is best."""
    chart, found = Chart.at(surface, theta, free), []
    for k, width in enumerate(chart.widths()):
        (_, bend), (_, doubt) = along(chart, chart.axis(k, width), chart.curved, 1e-9)
        if not (doubt < SMOOTH * bend and bend > 1e-6):
            found.append(j := free[k])
            values = surface.sample.values
            nearest = changed(theta, j, values[np.argmin(abs(values - theta[j]))])
            theta = max(nearest, theta, key=surface)
    return theta, found


def steepest_rise(surface: Surface, theta: Floats, places: list[int]) -> float:
    """The greatest one-sided slope in these parameters, each by a step of its own width."""
    height, slopes = surface(theta), [0.0]
    for j in places:
        width = _plain_width(surface, theta, j)
        for share in (1e-1, 1e-3, 1e-5):
            sides = (changed(theta, j, theta[j] + side * share) for side in (width, -width))
            slopes.append((max(map(surface, sides)) - height - surface.rounding(height)) / share)
    return max(slopes)
