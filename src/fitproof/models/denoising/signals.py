"""Denoising of evenly spaced values, some of which may be missing."""

import math
import warnings
from typing import Any

import numpy as np

from fitproof.arrays import Floats, number, real_array, vector
from fitproof.errors import InputError, StoppedWarning
from fitproof.models.denoising.noise import signal_noise
from fitproof.models.denoising.result import Denoised
from fitproof.models.denoising.search import least_risk
from fitproof.operators.transforms import Difference
from fitproof.operators.wavelet import Wavelet
from fitproof.solve.problem import minimize
from fitproof.solve.solution import Solution
from fitproof.terms.losses import SquaredError
from fitproof.terms.penalties import L1

_ORDERS = {"tv": 1, "linear": 2, "smooth": 3}
_METHODS = (*_ORDERS, "wavelet")
_WAVELET = "sym8"
_FEWEST = 5
# Stein's estimate charges 2 for each degree of freedom. Its minimum is flat and noisy on the side
# of too little smoothing, and a slightly higher charge keeps away from there.
_CHARGE = 2.4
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
        raise InputError(f"method must be auto, {', '.join(_METHODS)}, not {method!r}.")
    y = _with_gaps(values, name)
    level = signal_noise(y) if noise is None else number(noise, "noise", positive=True)
    signal = _Signal(y, level)
    methods = list(_ORDERS) if method == "auto" else [method]
    if weight is None and level:
        (_, strength), method = min((signal.tune(each), each) for each in methods)
        weight = strength * level
    else:
        method, weight = methods[0], 0.0 if weight is None else number(weight, "weight")
        strength = weight / signal.unit
    solution = signal.solve(method, strength)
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
        raise InputError(f"Denoising needs {_FEWEST} values, but {name!r} has {count}.")
    return y


class _Signal:
    """The values from the first known one to the last, centred and in units of the noise."""

    def __init__(self, y: Floats, noise: float) -> None:
        self.size, self.known = len(y), np.flatnonzero(~np.isnan(y))
        self.centre, self.unit = float(np.median(y[self.known])), noise or 1.0
        self.y = (y[self.known] - self.centre) / self.unit
        self.places = self.known - self.known[0]
        self.span = int(self.places[-1]) + 1

    def solve(self, method: str, strength: float) -> Solution:
        """Total variation is the same however a gap is crossed, so it sees only known values."""
        if method == "tv" or strength == 0:
            return minimize(SquaredError(None, self.y) + strength * L1(transform=Difference(1)))
        y, weights = np.interp(np.arange(self.span), self.places, self.y), None
        if self.span > len(self.y):
            weights = np.maximum(np.bincount(self.places), _GAP_WEIGHT)
        if method == "wavelet":
            wavelet = Wavelet(_WAVELET)
            penalty = L1(wavelet.details(self.span), transform=wavelet)
        else:
            penalty = L1(transform=Difference(_ORDERS[method]))
        return minimize(SquaredError(None, y, weights=weights) + strength * penalty)

    def restore(self, x: Floats) -> Floats:
        """In the data's units, straight across any gap that is left, and level beyond the ends."""
        places = self.known if len(x) < self.span else self.known[0] + np.arange(self.span)
        return np.asarray(self.centre + self.unit * np.interp(np.arange(self.size), places, x))

    def tune(self, method: str) -> tuple[float, float]:
        """The least estimated risk, and the strength that gives it."""
        order = _ORDERS.get(method, 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", StoppedWarning)
            start, stride = 4.0**order, 2.0 ** max(order, 1)
            return least_risk(lambda strength: self._risk(method, strength), start, stride, 6.0)

    def _risk(self, method: str, strength: float) -> float:
        solution = self.solve(method, strength)
        if solution.status != "optimal":
            return math.inf
        x = solution.x
        misfit = (x if len(x) < self.span else x[self.places]) - self.y
        return float(misfit @ misfit + _CHARGE * _freedom(method, x))


def _freedom(method: str, x: Floats) -> int:
    """A generalised lasso's degrees of freedom: its knots, and what the penalty leaves free."""
    floor = 1e-13 * np.abs(x).max()
    if method == "wavelet":
        return int(np.sum(np.abs(Wavelet(_WAVELET).matrix(x.shape).apply(x)) > 1e-6 + floor))
    order = _ORDERS[method]
    return order + int(np.sum(np.abs(np.diff(x, order)) > floor))
