"""The duality gap of least squares under an image's total variation, with no iteration.

The duals must balance: Zᵀu + Dᵀp + v = 0, for the image's differences D. Dᵀp can be any image whose
channels each sum to zero. So u takes up the channels' sums, p takes up the rest by one solve with
DᵀD, and shrinking brings p back into its set.
"""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.certificate.bound import Bound
from fitproof.operators.curvature import Diagonal
from fitproof.operators.image_gradient import inverse_laplacian
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.variation import Variation

# Shrinking in patches cuts a gap about threefold, so it is tried within reach of the tolerance.
_WITHIN_REACH = 30
# Their width in pixels. Narrower ones unbalance the duals more, and wider ones shrink more of them.
_PATCH = 9


def variation_bound(program: Program, point: Point, tol: float) -> Bound | None:
    """None for any other program, and where the general repair has a factor to work with."""
    loss, h = program.loss, program.penalty
    if not (program.has_loss and loss.is_quadratic) or loss.design.is_factorable:
        return None
    if h.has_l1 or h.has_l2 or not point.duals or (p := point.duals[0].u) is None:
        return None
    if (variation := Variation.of(program)) is None:
        return None
    balance, v = _Balance(program, point, variation), np.zeros(loss.size)
    if h.has_bounds:
        v = h.nearest_slope(point.theta, -point.gradient - program.pieces[0].design.adjoint(p))
    if (duals := balance.restored(_Duals(point.eta, p, v))) is None:
        return None
    bound = balance.bound(duals)
    if tol < bound.gap < _WITHIN_REACH * tol and (duals := balance.restored(balance.eased(duals))):
        return min(bound, balance.bound(duals), key=lambda each: each.excess)
    return bound


@dataclass(frozen=True, eq=False)
class _Duals:
    """u is `residuals` times the rows' weights."""

    residuals: Floats
    p: Floats
    v: Floats


class _Balance:
    def __init__(self, program: Program, point: Point, variation: Variation) -> None:
        self._point, self._variation, self._h = point, variation, program.penalty
        self._Z, self._D = program.loss.design, program.pieces[0].design
        self._norm = program.pieces[0].weighted
        self._weights = Diagonal(program.loss.function.weights)
        units = np.eye(variation.shape[2])
        self._gram = np.array([self._sums(self._pull(self._flat(unit))) for unit in units])

    def _sums(self, image: Floats) -> Floats:
        return np.asarray(image.reshape(-1, self._variation.shape[2]).sum(axis=0))

    def _flat(self, levels: Floats) -> Floats:
        """The predictions of an image with one level in each channel."""
        return self._Z.apply(np.tile(levels, self._Z.shape[1] // len(levels)))

    def _pull(self, residuals: Floats) -> Floats:
        return self._Z.adjoint(self._weights.times(residuals))

    def restored(self, duals: _Duals) -> _Duals | None:
        """Duals that balance to rounding."""
        sums = self._sums(self._pull(duals.residuals) + duals.v)
        if not (np.isfinite(sums).all() and np.isfinite(self._gram).all()):
            return None
        residuals = duals.residuals - self._flat(np.linalg.lstsq(self._gram, sums)[0])
        pull = self._pull(residuals) + duals.v
        left = (pull + self._D.adjoint(duals.p)).reshape(self._variation.shape)
        p = duals.p - self._D.apply(inverse_laplacian(left).ravel())
        # The rounding of the terms, and of a transform of some millions of numbers.
        rounding = 1e3 * EPS * (self._variation.weight + np.abs(pull).max())
        is_balanced = np.abs(pull + self._D.adjoint(p)).max() <= rounding
        return _Duals(residuals, p, duals.v) if is_balanced else None

    def eased(self, duals: _Duals) -> _Duals:
        """Shrunk only in patches round the few pixels where p is furthest outside its set."""
        from scipy import ndimage  # Slow to load, and few programs need it.

        variation, patch = self._variation, (_PATCH, _PATCH, self._variation.shape[2])
        beyond = np.maximum(self._norm.magnitudes(duals.p) / variation.weight - 1, 0)
        # Each pixel gets the sum over its differences. Two isotropic ones share their excess.
        by_pixel = self._D.squared_norms(beyond).reshape(variation.shape) / (
            1 + variation.isotropic
        )
        cut = ndimage.uniform_filter(ndimage.maximum_filter(by_pixel, patch), patch).ravel()
        whole = self._flat(np.ones(1))
        by_row = np.divide(self._Z.apply(cut), whole, out=np.zeros_like(whole), where=whole != 0)
        return _Duals(
            duals.residuals * (1 - by_row),
            duals.p * (1 - self._D.matrix.absolute_apply(cut) / 2),
            duals.v * np.maximum(1 - cut, 0),
        )

    def bound(self, duals: _Duals) -> Bound:
        point, z = self._point, self._D.apply(self._point.theta)
        shrink, value = self._norm.largest_shrink(duals.p), self._norm.value(z)
        miss = point.eta - shrink * duals.residuals
        excess = miss @ self._weights.times(miss) / 2 + value - shrink * (duals.p @ z)
        if self._h.has_bounds:
            excess += self._h.fenchel_gap(point.theta, shrink * duals.v).sum()
        objective = point.value + value
        # Each pixel is in four differences.
        rounding = 32 * EPS * self._variation.weight * np.abs(point.theta).sum()
        excess = min(max(excess, 0) + 16 * EPS * objective, objective)
        return Bound(objective, excess, True, rounding)
