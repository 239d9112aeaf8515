"""The Hessian ZᵀDZ of a loss, and the systems that it solves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.lazy import lazy
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.triangular import Triangle, ranked_qr, safe_cholesky
from fitproof.threads import checkpoint


class Hessian:
    """H = ZᵀDZ. It is formed and factored at most once, so paths and certificates can share it."""

    def __init__(self, design: Design, curvature: Curvature) -> None:
        self.design, self.curvature = design, curvature
        self._last: tuple[Floats, Triangle] | None = None

    @lazy
    def gram(self) -> Floats:
        return self.curvature.gram(self.design)

    @lazy
    def root(self) -> Floats:
        return self.curvature.root(self.design)

    @property
    def is_direct(self) -> bool:
        """Whether H is small enough to form."""
        return self.design.is_factorable

    def triangle(self, ridge: Floats | None = None, loose: bool = False) -> Triangle:
        """Factor H + diag(ridge). An iteration that corrects itself can be `loose` about digits."""
        ridge = np.zeros(self.design.shape[1]) if ridge is None else ridge
        if self._last is None or not np.array_equal(self._last[0], ridge):
            self._last = ridge, self._factor(ridge, loose)
        return self._last[1]

    def _factor(self, ridge: Floats, loose: bool) -> Triangle:
        uncentred = self.curvature.lengths(self.design, self.gram)
        safe = safe_cholesky(self.gram + np.diag(ridge), uncentred, loose)
        if safe is not None:
            return safe
        return ranked_qr(np.vstack([self.root, np.diag(np.sqrt(ridge))[ridge > 0]]), uncentred)

    def times(self, d: Floats) -> Floats:
        return self.design.adjoint(self.curvature.times(self.design.apply(d)))

    @lazy
    def diagonal(self) -> Floats:
        return self.design.squared_norms(self.curvature.diagonal(self.design.shape[0]))

    def solve(self, g: Floats, ridge: Floats, enough: Floats | None = None) -> "Step":
        """Solve (H + diag(ridge)) d = g.

        Where H is too large to form, iterate until each entry of the residual is within `enough`.
        """
        if self.is_direct:
            triangle = self.triangle(ridge)
            return Step(triangle.solve(g), True)
        return self.iterate(g, ridge, enough)

    def iterate(
        self, g: Floats, ridge: Floats, enough: Floats | None, limit: int = 2000, scale: bool = True
    ) -> "Step":
        """Conjugate gradients. Without scaling, the solution found is the one of least norm."""

        def times(d: Floats) -> Floats:
            return self.times(d) + ridge * d

        return conjugate_gradients(times, g, self.diagonal + ridge, enough, limit, scale)


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    g: Floats,
    diagonal: Floats,
    enough: Floats | None,
    limit: int,
    scale: bool = True,
) -> "Step":
    """Solve H d = g, given products with H and the size of its diagonal."""
    inverse = np.divide(1, diagonal, out=np.zeros_like(g), where=diagonal > 0)
    floor = np.sqrt(diagonal * ((1e3 * EPS) ** 2 * (g @ (g * inverse))))
    enough = floor if enough is None else np.maximum(enough, floor)
    if not scale:
        inverse = np.ones_like(g)
    d, residual, direction, last = np.zeros_like(g), g.copy(), np.zeros_like(g), 1.0
    for count in range(limit):
        checkpoint()
        if (np.abs(residual) <= enough).all():
            # Over many steps, the residual that is carried along drifts from the true one.
            return Step(d, count < 2 or bool((np.abs(g - times(d)) <= 16 * enough).all()))
        scaled = inverse * residual
        length = float(residual @ scaled)
        direction *= length / last
        direction += scaled
        image, last = times(direction), length
        bend = direction @ image
        if not bend > EPS**1.5 * (diagonal @ direction**2):
            break
        d += length / bend * direction
        residual -= length / bend * image
    return Step(d, False)


@dataclass(frozen=True, eq=False)
class Step:
    """A solution of a Newton system, and whether it holds to rounding."""

    direction: Floats
    solved: bool
