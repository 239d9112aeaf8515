"""Anderson and Rubin's test of an instrumented coefficient, which holds however weak they are."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from fitproof.arrays import Floats
from fitproof.inference.wald import joint_p
from fitproof.lazy import lazy

Pieces = list[tuple[float, float]]
# Classical errors give one peak and one trough in a half turn, and a sandwich gives few more.
_ANGLES = 32


@dataclass(frozen=True, eq=False)
class AndersonRubin:
    """At the true β, the instruments explain nothing of y - Dβ.

    Attributes
    ----------
    moments
        A row for each column of D, and then for y: its coefficients on orthonormal instruments.
    root
        Of the covariance of those, row after row.
    count, df
        The degrees of freedom of F. Where no test can be borne, `df` is NaN.
    centres, scales
        For each coefficient, the least-squares value and a natural unit. They only guide a search.
    """

    moments: Floats
    root: Floats
    count: int
    df: float
    centres: Floats
    scales: Floats

    @lazy
    def _covariance(self) -> Floats:
        return np.asarray((self.root @ self.root.T).reshape(self.moments.shape * 2))

    def _chi_squared(self, mix: Floats) -> tuple[float, Floats]:
        """Wald's, for one combination of D and y, with its gradient."""
        half, moments = np.tensordot(mix, self._covariance, 1), mix @ self.moments
        solved = np.linalg.lstsq(mix @ half, moments)[0]
        return float(moments @ solved), 2 * (self.moments - np.tensordot(solved, half, 1)) @ solved

    def _least(self, column: int, angle: float) -> float:
        """Over the other coefficients, with this one at centre + scale·tan(angle)."""
        mixes = np.diag(np.append(self.scales, 1.0))
        mixes[-1, :-1] = -self.centres
        mixes[-1] = math.cos(angle) * mixes[-1] - math.sin(angle) * mixes[column]
        mixes = np.delete(mixes, column, axis=0)
        if len(mixes) == 1:
            return self._chi_squared(mixes[0])[0]
        from scipy.optimize import minimize

        signal = mixes @ self.moments @ self.moments.T @ mixes.T
        noise = mixes @ self._covariance.trace(axis1=1, axis2=3) @ mixes.T
        # These have no units, and under classical errors the least is at the first of them.
        mixes = linalg.eigh(signal, signal + noise)[1].T @ mixes

        def at(shares: Floats) -> tuple[float, Floats]:
            value, gradient = self._chi_squared(shares @ mixes)
            return value, mixes @ gradient

        return min(float(minimize(at, start, jac=True).fun) for start in np.eye(2, len(mixes)))

    def p_value(self, column: int) -> float:
        """That this coefficient is zero."""
        if math.isnan(self.df):
            return math.nan
        angle = math.atan(-self.centres[column] / self.scales[column])
        return joint_p(self._least(column, angle), self.count, self.df)

    @lazy
    def _known(self) -> dict[tuple[int, float], Pieces]:
        return {}

    def pieces(self, column: int, level: float) -> Pieces:
        """The intervals of values that are not rejected, in order. There may be none."""
        if math.isnan(self.df):
            return [(-math.inf, math.inf)]
        if (column, level) not in self._known:
            most = self.count * special.fdtri(self.count, self.df, level)
            cuts = _cuts(lambda angle: self._least(column, angle) - most)
            ends = np.sort(self.centres[column] + self.scales[column] * np.tan(cuts)).tolist()
            if self._least(column, math.pi / 2) <= most:
                ends = [-math.inf, *ends, math.inf]
            self._known[column, level] = list(zip(ends[::2], ends[1::2], strict=True))
        return self._known[column, level]


def _cuts(excess: Callable[[float], float]) -> list[float]:
    """Where a function of period π changes its sign."""
    from scipy.optimize import brentq, minimize_scalar

    step = math.pi / _ANGLES
    angles = step * np.arange(_ANGLES) - math.pi / 2
    values = np.array([*map(excess, angles)])
    points = list(zip(angles.tolist(), values.tolist(), strict=True))
    # A trough above zero, or a peak below it, may cross between two angles.
    signs = np.sign(values)
    is_turn = np.abs(values) <= np.minimum(signs * np.roll(values, 1), signs * np.roll(values, -1))
    for angle, sign in zip(angles[is_turn], signs[is_turn], strict=True):
        turn = minimize_scalar(
            lambda at, sign=sign: sign * excess(at),
            bounds=(angle - step, angle + step),
            options={"xatol": 1e-9},
        )
        points.append(((turn.x + math.pi / 2) % math.pi - math.pi / 2, sign * turn.fun))
    points.sort()
    after = [*points[1:], (points[0][0] + math.pi, points[0][1])]
    return [
        brentq(excess, left, right, xtol=1e-14)
        for (left, first), (right, second) in zip(points, after, strict=True)
        if (first > 0) != (second > 0)
    ]
