"""The inverse of a Hessian under a ridge, from the shorter side of dense data."""

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.operators.design import Design
from fitproof.operators.short_side import ShortSide
from fitproof.operators.tridiagonal import Tridiagonal


class RidgedInverse:
    """Of ZᵀDZ + diag(ridge), to the digits that a Gram matrix keeps. It gives NaN if that has none.

    The ridge is on all but the intercept. One that `is_shared` serves every multiple of the ridge.
    """

    def __init__(self, design: Design, weights: Floats, ridge: Floats, is_shared: bool) -> None:
        self._first, self._ridge = int(design.intercept), ridge
        own = ridge[self._first :]
        self._scale = np.sqrt(own.max() / own)
        self._side = side = ShortSide(
            design, weights, None if own.min() == own.max() else self._scale
        )
        G = side.gram()
        if design.intercept and not side.is_tall:
            # Take the intercept's direction out, and leave in its place a harmless eigenvalue.
            level = side.roots[None] / np.sqrt(weights.sum())
            image = side.roots * design.matrix.apply(self._scale**2 * side.means)
            image *= np.sqrt(weights.sum())
            image -= (level @ image + G.diagonal().mean()) / 2 * level[0]
            G.add(np.vstack([level, image]), np.vstack([image, level]), -1.0)
        self._G, self._form = G, Tridiagonal(G) if is_shared else None
        self._floor = 0.0  # A weaker ridge is lost in the shared form's rounding.
        if self._form is not None:
            low, high = self._form.extremes()
            self._floor = 100 * EPS * high - low
        else:
            G.shift(own.max())
            if not G.factor():
                G.flat[:] = np.nan

    def is_exact_for(self, ridge: Floats) -> bool:
        times = 1.0 if self._form is None else ridge.max() / self._ridge.max()
        return np.allclose(times * self._ridge, ridge, rtol=8 * EPS, atol=0)

    def solve(self, g: Floats, ridge: Floats) -> Floats:
        """A factor that is not shared keeps to its own ridge."""
        side, first = self._side, self._first
        alpha = (self._ridge if self._form is None else ridge).max()
        d = self._scale * (g[first:] - first * g[0] * side.means)
        if side.is_tall:
            d = self._scale * self._inner(d, alpha)
        else:  # Woodbury's identity.
            X, d = side.design.matrix, self._scale * d
            u = side.roots * self._inner(side.roots * (X.apply(d) - side.means @ d), alpha)
            d = (d - self._scale**2 * (X.adjoint(u) - u.sum() * side.means)) / alpha
        return np.append(g[:first] / side.weights.sum() - side.means @ d, d)

    def _inner(self, v: Floats, alpha: float) -> Floats:
        if self._form is None:
            return np.asarray(self._G.solve(v[None])[0])
        if not alpha > self._floor:
            return v * np.nan
        return np.asarray(self._form.solve(v[None], np.array([alpha]))[0, 0])
