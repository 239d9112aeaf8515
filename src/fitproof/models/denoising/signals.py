"""Denoising of evenly spaced values, some of which may be missing."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fitproof.arrays import Floats, number, real_array, typical, vector
from fitproof.display.language import joined, say
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.denoising.noise import signal_noise
from fitproof.models.denoising.result import Denoised
from fitproof.models.denoising.search import least_risk
from fitproof.operators.transforms import Difference
from fitproof.operators.wavelet import Wavelet
from fitproof.program.point import WILD
from fitproof.solve.problem import minimize
from fitproof.solve.solution import Solution
from fitproof.terms.losses import SquaredError
from fitproof.terms.penalties import L1
from fitproof.threads import silenced

_ORDERS = {"tv": 1, "linear": 2, "smooth": 3}
_METHODS = (*_ORDERS, "wavelet")
_WAVELET = "sym8"
# The noise is measured on third differences, and this gives two of them.
_FEWEST = 5
# Stein's estimate charges 2 for each degree of freedom. Its minimum is flat and noisy on the side
# of too little smoothing, and a slightly higher charge keeps away from there.
_CHARGE = 2.4
_SLACK = 6.0  # A rise in the risk of a few degrees of freedom may be chance.
# A faint pull towards the straight line across a gap makes the answer unique, and its proof quick.
_GAP_WEIGHT = 1e-8


def denoise_signal(
    values: Any,
    method: str = "auto",
    weight: float | None = None,
    noise: float | None = None,
    name: str = "signal",
) -> Denoised:
    """Minimise ½‖x - y‖² + weight·‖Tx‖₁, with the squares taken over the known values of y.

    Parameters
    ----------
    values : array
        Evenly spaced. NaN marks a gap, which is filled in.
    method : str
        T is the first ("tv"), second ("linear") or third ("smooth") differences, or the details of
        a "wavelet" transform. "auto" takes the differences of least estimated error; with a
        weight, it is "tv".
    weight : float, optional
        By default, the one of least error by Stein's estimate.
    noise : float, optional
        The noise's standard deviation. By default it is estimated.
    name : str
        What to call the values.
    """
    if method not in ("auto", *_METHODS):
        raise InputError(
            say(
                f"method must be auto, {', '.join(_METHODS)}, not {method!r}.",
                f"method 必须是 auto、{joined(_METHODS)} 之一，不能是 {method!r}。",
            )
        )
    y = _with_gaps(values, name)
    level = signal_noise(y) if noise is None else number(noise, "noise", positive=True)
    methods = list(_ORDERS) if method == "auto" else [method]
    if weight is None and level:
        (_, strength), method = min((_Signal(y, level, each).tune(), each) for each in methods)
        weight = strength * level
    else:
        method, weight = methods[0], 0.0 if weight is None else number(weight, "weight")
        strength = weight / (level or 1.0)
    signal = _Signal(y, level or 1.0, method if weight else "tv")
    solution = signal.solve(strength)
    cleaned = signal.restore(solution.x)
    if weight == 0:
        cleaned = np.where(np.isnan(y), cleaned, y)
    return Denoised(name, y, cleaned, method, weight, level, solution)


def _with_gaps(values: Any, name: str) -> Floats:
    array = real_array(values, name)
    is_gap = np.isnan(array)
    y = vector(np.where(is_gap, 0, array), name)
    y[is_gap.ravel()] = np.nan
    if (count := np.count_nonzero(~is_gap)) < _FEWEST:
        raise InputError(
            say(
                f"Denoising needs {_FEWEST} values, but {name!r} has {count}.",
                f"去噪至少需要 {_FEWEST} 个值，但 {name!r} 只有 {count} 个。",
            )
        )
    return y


class _Signal:
    """The values from the first known one to the last, as one method sees them.

    They are in units of the noise, less the polynomial that the penalty ignores: a steep one would
    cost the solver its digits.
    """

    def __init__(self, y: Floats, unit: float, method: str) -> None:
        self.size, self.unit, self.method = len(y), unit, method
        self.order = _ORDERS.get(method, 1)
        known = np.flatnonzero(~np.isnan(y))
        # Total variation is the same however a gap is crossed, so it sees only the known values.
        self.places = known if method == "tv" else np.arange(known[0], known[-1] + 1)
        self.is_known = ~np.isnan(y[self.places])
        self.centre = float(np.median(y[known]))
        scaled = (y[known] - self.centre) / unit
        # A spike would tilt the polynomial, and so cost all the other values their digits.
        far = WILD * typical(np.abs(scaled))
        usual = np.where(np.abs(scaled) > far, 0, scaled)
        self.trend = np.polynomial.Legendre.fit(known, usual, self.order - 1)(self.places)
        self.y = np.interp(self.places, known, scaled) - self.trend

    def solve(self, strength: float) -> Solution:
        weights = None if self.is_known.all() else np.where(self.is_known, 1, _GAP_WEIGHT)
        if self.method == "wavelet":
            wavelet = Wavelet(_WAVELET)
            penalty = L1(wavelet.details(len(self.y)), transform=wavelet)
        else:
            penalty = L1(transform=Difference(self.order))
        return minimize(SquaredError(None, self.y, weights=weights) + strength * penalty)

    def restore(self, x: Floats) -> Floats:
        """In the data's units, straight across any gap that is left, and level beyond the ends."""
        whole = np.interp(np.arange(self.size), self.places, x + self.trend)
        return np.asarray(self.centre + self.unit * whole)

    def tune(self) -> tuple[float, float]:
        """The least estimated risk, and the strength that gives it."""
        with silenced(StoppedWarning):
            return least_risk(self._risk, 4.0**self.order, 2.0**self.order, _SLACK)

    def _risk(self, strength: float) -> float:
        solution = self.solve(strength)
        if solution.status != "optimal":
            return math.inf
        misfit = (solution.x - self.y)[self.is_known]
        return float(misfit @ misfit + _CHARGE * _freedom(self.method, solution.x))


def _freedom(method: str, x: Floats) -> int:
    """A generalised lasso's degrees of freedom: its knots, and what the penalty leaves free."""
    if method == "wavelet":
        floor = 1e-6 + 1e-13 * np.abs(x).max()
        return int(np.sum(np.abs(Wavelet(_WAVELET).matrix(x.shape).apply(x)) > floor))
    order, sizes = _ORDERS[method], np.abs(x)
    nearby = sliding_window_view(sizes, order + 1).max(axis=1)
    floor = 1e-13 * np.maximum(nearby, min(sizes.max(), WILD * typical(sizes)))
    return order + int(np.sum(np.abs(np.diff(x, order)) > floor))
