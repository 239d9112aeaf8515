"""The Hessian ZᵀDZ of a loss, and the systems that it solves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, some
from fitproof.lazy import lazy
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.elimination import Elimination
from fitproof.operators.matrix import Product
from fitproof.operators.sparse_factors import bandwidth, definite_solver
from fitproof.operators.split import Split
from fitproof.operators.triangular import CholeskyFactor, ranked_qr, safe_cholesky
from fitproof.threads import checkpoint, interruptibly

# Conjugate gradients get this many steps before a sparse factorisation helps them, and after.
_STEPS_UNAIDED, _STEPS_AIDED = 200, 50
# The most entries in the sparse Gram matrix and in its factor's band: some hundreds of MB each.
_MOST_PRODUCTS, _LARGEST_BAND = 5e7, 4e7
# A residual within this multiple of its target will do, after this many steps that gain nothing.
_NEARLY, _PATIENCE = 16, 20


class Hessian:
    """H = ZᵀDZ. It is formed and factored at most once, so paths and certificates can share it."""

    def __init__(self, design: Design, curvature: Curvature, gram: Floats | None = None) -> None:
        self._design, self._curvature, self._gram = design, curvature, gram
        self._last: tuple[bytes, CholeskyFactor] | None = None
        self._sparse: tuple[Floats, Product | None] | None = None

    # A certificate may use a solver's Hessian, so these three are read-only.
    @property
    def design(self) -> Design:
        return self._design

    @property
    def curvature(self) -> Curvature:
        return self._curvature

    @property
    def gram(self) -> Floats:
        if self._gram is None:
            self._gram = self._curvature.gram(self._design)
            self._gram.setflags(write=False)
        return self._gram

    @lazy
    def root(self) -> Floats:
        return self.curvature.root(self.design)

    @lazy
    def split(self) -> Split | None:
        """The factor to eliminate, where that pays."""
        return self._rows and Split.of(self._rows[0])

    @lazy
    def _rows(self) -> tuple[Design, Floats | None] | None:
        return self._curvature.as_rows(self._design)

    @property
    def is_direct(self) -> bool:
        """Whether H is cheap enough to factor."""
        return self._design.is_factorable or self.split is not None

    def factor(self, ridge: Floats | None = None, loose: bool = False) -> CholeskyFactor:
        """Factor H + diag(ridge). An iteration that corrects itself can be `loose` about digits."""
        last, entries = self._last, ridge.tobytes() if ridge is not None and some(ridge) else b""
        if last is None or last[0] != entries:
            ridge = np.zeros(self._design.shape[1]) if ridge is None else ridge
            last = self._last = None  # Frees it before the next is made.
            last = self._last = entries, self._factorise(ridge, bool(entries), loose)
        return last[1]

    def _factorise(self, ridge: Floats, has_ridge: bool, loose: bool) -> CholeskyFactor:
        if self._rows and (
            split := self.split if self.is_direct else Split.at_any_cost(self._rows[0])
        ):
            return Elimination.of(split, self._rows[1], ridge, loose)
        uncentred = self._curvature.lengths(self._design, gram := self.gram)
        safe = safe_cholesky(gram + np.diag(ridge) if has_ridge else gram, uncentred, loose)
        if safe is not None:
            return safe
        return ranked_qr(np.vstack([self.root, np.diag(np.sqrt(ridge))[ridge > 0]]), uncentred)

    def times(self, d: Floats) -> Floats:
        return self.design.adjoint(self.curvature.times(self.design.apply(d)))

    def times_with(self, ridge: Floats, d: Floats) -> Floats:
        """(H + diag(ridge)) d."""
        return self.times(d) + ridge * d

    @lazy
    def diagonal(self) -> Floats:
        return self.design.squared_norms(self.curvature.diagonal(self.design.shape[0]))

    def solve(self, g: Floats, ridge: Floats, enough: Floats | None = None) -> "LinearSolution":
        """Solve (H + diag(ridge)) d = g.

        Where H is too large to form, iterate until each entry of the residual is within `enough`.
        """
        if self.is_direct:
            return LinearSolution(self.factor(ridge).solve(g), True)
        return self.iterate(g, ridge, enough)

    def iterate(
        self, g: Floats, ridge: Floats, enough: Floats | None, limit: int = 2000, scale: bool = True
    ) -> "LinearSolution":
        """Conjugate gradients. Without scaling, the solution found is the one of least norm."""
        times, diagonal = partial(self.times_with, ridge), self.diagonal + ridge
        plain = None if scale else np.copy
        matrix = self.design.matrix
        if not (scale and matrix.is_sparse and matrix.is_explicit and limit > _STEPS_UNAIDED):
            return conjugate_gradients(times, g, diagonal, enough, limit, plain)
        if self._sparse is None or not np.array_equal(self._sparse[0], ridge):
            step = conjugate_gradients(times, g, diagonal, enough, _STEPS_UNAIDED)
            if step.solved:
                return step
            self._sparse = ridge, self._sparse_inverse(ridge)
        inverse = self._sparse[1]
        limit = limit if inverse is None else _STEPS_AIDED
        return conjugate_gradients(times, g, diagonal, enough, limit, inverse)

    def _sparse_inverse(self, ridge: Floats) -> Product | None:
        """Nearly the inverse of H + diag(ridge), unless its factors would fill too much memory."""
        Z, p = self.design.compressed(), len(ridge)
        if (np.diff(Z.indptr).astype(float) ** 2).sum() > _MOST_PRODUCTS:
            return None
        H = Z.T @ sparse.diags_array(self.curvature.diagonal(Z.shape[0])) @ Z
        diagonal = H.diagonal() + ridge
        # A trace of damping keeps the pivots of a singular H clear of rounding.
        H = sparse.csc_array(H + sparse.diags_array(ridge + 1e-11 * diagonal + (diagonal == 0)))
        if p * bandwidth(H) > _LARGEST_BAND:
            return None
        try:
            return interruptibly(lambda: definite_solver(H))
        except (RuntimeError, np.linalg.LinAlgError):  # A pivot rounded to zero.
            return None


def conjugate_steps(
    times: Product, g: Floats, precondition: Product, diagonal: Floats | None = None
) -> Iterator[tuple[Floats, Floats]]:
    """Each d on the way from zero to H d = g, and its residual. Both are updated in place.

    It ends at a direction that H does not bend, beyond the rounding of its `diagonal` if given.
    """
    d, residual, direction, last = np.zeros_like(g), g.copy(), np.zeros_like(g), 1.0
    while True:
        checkpoint()
        yield d, residual
        scaled = precondition(residual)
        length = float(residual @ scaled)
        direction *= length / last
        direction += scaled
        image, last = times(direction), length
        bend = direction @ image
        if not bend > (0 if diagonal is None else EPS**1.5 * (diagonal @ direction**2)):
            return
        d += length / bend * direction
        residual -= length / bend * image


def conjugate_gradients(
    times: Product,
    g: Floats,
    diagonal: Floats,
    enough: Floats | None,
    limit: int,
    precondition: Product | None = None,
) -> "LinearSolution":
    """Solve H d = g, given products with H and its diagonal, which preconditions by default."""
    inverse = np.divide(1, diagonal, out=np.zeros_like(g), where=diagonal > 0)
    floor = np.sqrt(diagonal * ((1e3 * EPS) ** 2 * (g @ (g * inverse))))
    enough = floor if enough is None else np.maximum(enough, floor)
    steps = conjugate_steps(times, g, precondition or partial(np.multiply, inverse), diagonal)
    # The part of g that is rounding may lie outside a singular H's range, where no step removes it.
    d = best = np.zeros_like(g)
    least, found_at, scale = np.inf, 0, np.maximum(enough, np.finfo(float).tiny)
    for count, (d, residual) in enumerate(steps):
        if count == limit:
            break
        size = np.max(np.abs(residual) / scale, initial=0)
        if size <= min(least, _NEARLY):
            best, least, found_at = d.copy(), size, count
        if least <= 1 or (least <= _NEARLY and count > found_at + _PATIENCE):
            break
    if least > _NEARLY:
        return LinearSolution(d, False)
    # Over many steps, the residual that is carried along drifts from the true one.
    is_close = found_at == 0 or (np.abs(g - times(best)) <= _NEARLY * enough).all()
    return LinearSolution(best, bool(is_close))


@dataclass(frozen=True, eq=False)
class LinearSolution:
    """A solution of a Newton system, and whether it holds to rounding."""

    direction: Floats
    solved: bool
