"""Profile-likelihood intervals."""

from functools import cache

import numpy as np
from scipy import optimize

from fitproof.arrays import Floats, norm
from fitproof.inference.covariance import triangle_of
from fitproof.inference.wald import critical_value
from fitproof.models.likelihood.estimate import Maximum, quietly
from fitproof.models.likelihood.newton import climb
from fitproof.models.likelihood.search import search
from fitproof.models.likelihood.surface import Chart

# An interval that is still open after this change of a logarithm reaches the bound.
_FARTHEST = 18.0


class _HigherGround(Exception):
    """The profile has passed the estimate's own height, so it measures nothing."""


def intervals(found: Maximum, free: list[int], level: float) -> Floats:
    """For each parameter, the values at which the best log-likelihood is z²/2 below its maximum.

    NaN where that law does not hold.
    """
    target = critical_value(level, None) * np.sqrt(found.surface.factor)
    limits = np.full((len(found.theta), 2), np.nan)
    moving = [j for j in free if found.kinds.get(j, "kink") == "kink"]
    has_kink = "kink" in found.kinds.values()
    if not moving or "whole" in found.kinds.values() or not (found.peak or has_kink):
        return limits
    with quietly():
        chart = Chart.at(found.surface, found.theta, moving)
        basis = np.diag(chart.widths()) if has_kink else np.eye(len(moving))
        if found.peak:
            smooth = [moving.index(j) for j in found.peak.chart.free]
            basis[np.ix_(smooth, smooth)] = found.peak.basis
        for k, j in enumerate(moving):
            profile = _Profile(found, chart, basis, k, target)
            limits[j] = profile.limit(-1), profile.limit(1)
    return np.asarray(limits + found.offsets[:, None])


class _Profile:
    """The profile of the chart's k-th coordinate. `target` is the root of twice the fall."""

    def __init__(self, found: Maximum, chart: Chart, basis: Floats, k: int, target: float) -> None:
        self.chart, self.k, self.target, self.error = chart, k, target, norm(basis[k])
        kinked = [j for j in chart.free if j in found.kinds and j != chart.free[k]]
        # The closed form with a kink is Laplace's, whose loc is the same at any scale.
        still = [chart.free[k], *(kinked if found.is_global else [])]
        self.others = [i for i, j in enumerate(chart.free) if j not in still]
        self.has_error = found.peak is not None and chart.free[k] in found.peak.chart.free
        self.is_smooth = found.is_global or not kinked
        # The others' best values, to first order, and their spread about those.
        self.trend = basis @ basis[k] / self.error**2
        across = basis - np.outer(self.trend, basis[k])
        self.basis = triangle_of(across[self.others].T).T
        self.ridge = {0.0: np.zeros(len(basis))}

    def limit(self, side: int) -> float:
        chart, k = self.chart, self.k
        farthest = _FARTHEST if chart.curved[k] else 1e6 * self.error * max(self.target, 1)
        excess = cache(lambda distance: self._excess(side * distance) if distance else -1.0)
        near, far = 0.0, min(self.target * self.error, 1.0 if chart.curved[k] else np.inf)
        # With so many observations that rounding hides the fall, the profile is its parabola.
        is_hidden = self.target**2 < 1e6 * chart.surface.rounding(chart.height)
        if is_hidden and not self.has_error:
            return np.nan
        is_parabola = is_hidden and far * chart.curved[k] < 1e-2
        try:
            while not is_parabola and excess(far) < 0:
                if far >= farthest:
                    return float((chart.upper if side > 0 else chart.lower)[k])
                near, far = far, min(far * min(1.01 / max(1 + excess(far), 0.1), 2), farthest)
            if not is_parabola:
                far = optimize.brentq(excess, near, far, xtol=1e-7 * far)
        except _HigherGround:
            return np.nan
        return float(chart.point(chart.axis(k, side * far))[chart.free[k]])

    def _excess(self, u: float) -> float:
        """By what share the fall at u passes the target."""
        chart, surface = self.chart, self.chart.surface
        nearest = min(self.ridge, key=lambda known: abs(known - u))
        known = self.ridge[nearest]
        trend = known / nearest if nearest else self.trend
        guesses = known + trend * (u - nearest), known + chart.axis(self.k, u - nearest)
        theta = chart.point(max(guesses, key=chart))
        free = [chart.free[i] for i in self.others]
        inner = Chart(surface, theta, free, chart.lower[self.others], chart.upper[self.others])
        precision = 3e-4 * min(self.target, 1)
        if peak := climb(inner, precision, self.basis) if self.is_smooth else None:
            theta, height = peak.chart.origin, peak.height
        else:
            theta = search(surface, self._possible(inner), free, 1e-5)
            height = surface(theta)
        if height > chart.height + 1e-3:
            raise _HigherGround
        if np.isfinite(height) and np.isfinite(place := chart.place(theta)).all():
            self.ridge[u] = place
        return min(float(np.sqrt(2 * max(chart.height - height, 0))) / self.target - 1, 10.0)

    def _possible(self, inner: Chart) -> Floats:
        """A point nearby whose support holds the whole sample, if one is found."""
        steps = (s * 2.0**p * b for p in range(6) for b in self.basis.T for s in (1, -1))
        points = (inner.point(step) for step in (np.zeros(len(self.basis)), *steps))
        return next((p for p in points if np.isfinite(inner.surface(p))), inner.origin)
