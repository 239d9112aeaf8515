"""Starting values from the sample, and a search that needs no derivatives."""

from collections.abc import Mapping

import numpy as np
from scipy import optimize

from fitproof.arrays import Floats
from fitproof.display.language import joined, say
from fitproof.errors import InputError, UnboundedError
from fitproof.models.likelihood.surface import Chart, Surface, changed
from fitproof.tables.columns.table import shown

# Values that shapes commonly take, whatever the sample's units.
_PLAIN = [1.0, 2.0, 0.5, 5.0, 0.1, 30.0, 0.9, -0.1, -1.0]
# How far one run of the simplex may change a logarithm. Further out, a density may be all rounding.
_STAGE = 5.0


def starts(
    surface: Surface, given: Mapping[int, float], free: list[int], shift: float, count: int
) -> list[Floats]:
    """Up to `count` points, each a good mix of numbers that the sample suggests.

    `given` has the held parameters and the user's starts. `shift` was taken from the sample.
    """
    pools = [
        np.array([given[j]]) if j in given else _pool(surface, j) for j in range(len(surface.lower))
    ]
    trials = _Trials(surface, free, shift)
    random = np.random.default_rng(0)
    draws = np.column_stack([random.choice(pool, 6 * count * len(free) + 1) for pool in pools])
    points = sorted(np.unique(draws, axis=0), key=trials.merit, reverse=True)[:count]
    for _ in range(2):
        for j in free:
            points = [max((changed(p, j, v) for v in pools[j]), key=trials.merit) for p in points]
    distinct = sorted(np.unique(points, axis=0), key=trials.merit, reverse=True)
    if possible := [point for point in distinct if np.isfinite(surface(point))]:
        return possible
    raise trials.refusal(distinct[0], has_start=any(j in given for j in free))


def _pool(surface: Surface, j: int) -> Floats:
    x, family, name = surface.sample, surface.family, surface.family.names[j]
    least, low, high, most = x.quantiles([0, 0.25, 0.75, 1])
    mean, spread = np.float64(x.mean), np.float64(x.deviation or abs(x.mean) or 1.0)
    margin = spread / surface.size
    places = [mean, (low + x.median) / 2 + margin, (high + x.median) / 2 - margin, least - spread]
    places += [low - margin, high + margin, least - margin, most + margin]
    sizes = [spread, (high - low) / 2, spread / 5, most - least + 3 * spread]
    sizes += [abs(mean), abs(x.median), 1.1 * abs(most), 0.9 * abs(least)]
    ratios = [abs(mean) / spread, (mean / spread) ** 2]
    if family.scipy is not None and name in ("loc", "scale"):
        pool = places if name == "loc" else [*sizes, spread**2 / abs(mean)]
    elif family.scipy is not None and not (family.discrete or "scale" in family.held):
        pool = [*_PLAIN, *ratios]  # Beside a scale, a shape has no units.
    else:
        pool = [*_PLAIN, *ratios, mean, 1 / mean, mean * ratios[1], (1 - mean) * ratios[1]]
        pool += [least - margin, most + margin, 0.9 * least, mean / spread**2]
    if family.scipy is None:
        pool += [*places, *sizes, spread**2, 1 / spread, spread**-2, spread**2 / mean]
        pool += [np.log(spread), np.log(abs(mean))]
    lower, upper = surface.lower[j], surface.upper[j]
    pool += [lower + (upper - lower) * share for share in (0.1, 0.5, 0.9)]
    inside = [value for value in pool if lower < value < upper]
    beside = [lower + abs(lower) / 10, lower + spread, upper - abs(upper) / 10, upper - spread]
    return np.unique(inside or [value for value in beside if lower < value < upper])


class _Trials:
    """Scores starting points, and remembers which values any of them made possible."""

    def __init__(self, surface: Surface, free: list[int], shift: float) -> None:
        self.surface, self.free, self.shift = surface, free, shift
        self.possible = np.zeros(len(surface.sample.values), bool)
        self.merits: dict[bytes, tuple[int, float]] = {}

    def merit(self, theta: Floats) -> tuple[int, float]:
        """How many values are possible, and then how likely those are."""
        if (key := theta.tobytes()) not in self.merits:
            rows = self.surface.rows(theta)
            finite = np.isfinite(rows)
            if finite.any() and (finite | (rows == np.inf)).all() and not finite.all():
                raise self._pole(theta, int(finite.argmin()))
            self.possible |= finite
            total = float(self.surface.sample.counts[finite] @ rows[finite])
            self.merits[key] = int(finite.sum()), total
        return self.merits[key]

    def _value(self, row: int) -> str:
        return shown(self.surface.sample.values[row] + self.shift).removesuffix(".0")

    def _pole(self, theta: Floats, row: int) -> UnboundedError:
        surface, names = self.surface, self.surface.family.names
        causes = [
            j
            for j in self.free
            if any(surface.rows(changed(theta, j, v))[row] < np.inf for v in _pool(surface, j))
        ]
        where = say(" and ", "、").join(f"{names[j]} = {theta[j]:.6g}" for j in causes)
        return UnboundedError(
            say(
                f"The likelihood of {surface.family.name} is unbounded: the density at the "
                f"sample's value {self._value(row)} is infinite{' for ' * bool(where)}{where}. "
                "Correct that value if it was rounded, or choose another distribution.",
                f"{surface.family.name} 的似然无界：样本值 {self._value(row)} "
                f"处的密度为无穷大{f'（{where}）' * bool(where)}。若该值经过舍入，请更正；"
                "否则请改用其他分布。",
            ),
            [names[j] for j in causes],
        )

    def refusal(self, best: Floats, has_start: bool) -> InputError:
        """Why no point was possible."""
        family, rows = self.surface.family, self.surface.rows(best)
        if family.scipy is None and not self.possible.any():
            return InputError(
                say(
                    f"{family.name} gave no finite number at any of the parameters tried. Check "
                    "the function and the sample, and give start= values at which it is finite.",
                    f"{family.name} 在所有尝试过的参数下都得不到有限值。请检查函数和样本，并用 "
                    "start= 给出能使其有限的初始值。",
                )
            )
        if np.isnan(rows).all():
            return InputError(
                say(
                    f"The parameters given are not ones that {family.name} allows.",
                    f"所给的参数不在 {family.name} 允许的范围内。",
                )
            )
        row = int((np.isfinite(rows) if self.possible.all() else self.possible).argmin())
        held = [
            f"{name} = {best[j] + self.shift * (name == 'loc'):.15g}"
            for j, name in enumerate(family.names)
            if j not in self.free
        ]
        advice = (
            say("Give another start.", "请换一组初始值。")
            if has_start
            else say("Correct it, or choose another family.", "请更正该值，或改用其他分布。")
        )
        return InputError(
            say(
                f"The sample holds {self._value(row)}, which is outside the support of "
                f"{family.name}{' with ' * bool(held)}{' and '.join(held)}. {advice}",
                f"样本中的 {self._value(row)} 不在 {family.name}"
                f"{f'（{joined(held)}）' if held else ' '}的支撑集内。{advice}",
            )
        )


def search(surface: Surface, theta: Floats, free: list[int], tol: float = 1e-3) -> Floats:
    """Nelder and Mead's simplex, restarted in fresh coordinates while it gains.

    `tol` is the last simplex's size, in steps that change the height by about 1.
    """
    for _ in range(8 if free else 0):
        chart = Chart.at(surface, theta, free)
        if not np.isfinite(chart.height):
            break
        theta = _simplex(chart, tol)
        if surface(theta) - chart.height < max(tol**2, 1e-10):
            # Close to a bound, a logarithm hides a slope that leads away from it.
            leaps = [k * far for k in np.diag(chart.curved) if k.any() for far in (-15, -6, 6, 15)]
            if not leaps or chart(leap := max(leaps, key=chart)) < 1e-2:
                break
            theta = chart.point(leap)
    return theta


def _simplex(chart: Chart, tol: float) -> Floats:
    widths, size = chart.widths(), len(chart.free)

    def depth(v: Floats) -> float:
        u = widths * v
        return -chart(u) if max((abs(u) * chart.curved).tolist()) <= _STAGE else np.inf

    options = {
        "initial_simplex": np.vstack([np.zeros(size), np.eye(size)]),
        "xatol": tol,
        "fatol": np.inf,
        "maxfev": 150 * size,
        "adaptive": size > 2,
    }
    found = optimize.minimize(depth, np.zeros(size), method="Nelder-Mead", options=options)
    return chart.point(widths * found.x)
