"""A matrix known only by its products, such as a blur. It is never made dense."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows, norm
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.operators.matrix import Matrix, Product
from fitproof.operators.structured import StructuredMatrix
from fitproof.threads import checkpoint

# A mean of this many squared normals is off by √(2/32), a quarter. That will do to size a step.
PROBES = 32


class ImplicitMatrix(StructuredMatrix):
    """`forward` and `backward` each take one vector. Column lengths are estimates."""

    is_explicit = False

    def __init__(self, shape: tuple[int, int], forward: Product, backward: Product) -> None:
        self.shape, self._forward, self._backward = shape, forward, backward

    @classmethod
    def of(cls, operator: Any, name: str) -> "ImplicitMatrix":
        """Wrap an operator, after checking that its two products belong together."""
        if np.dtype(getattr(operator, "dtype", float)).kind == "c":
            raise InputError(f"{name} must hold real numbers, but it is a complex operator.")
        shape = getattr(operator, "shape", ())
        if np.shape(shape) != (2,) or not hasattr(operator, "rmatvec"):
            raise InputError(
                f"{name} has a matvec, so it needs an rmatvec and a shape of two sides."
            )
        matrix = cls(
            (int(operator.shape[0]), int(operator.shape[1])), operator.matvec, operator.rmatvec
        )
        random = np.random.default_rng(0)
        w, u = random.standard_normal(matrix.shape[1]), random.standard_normal(matrix.shape[0])
        try:
            forward, backward = matrix.apply(w), matrix.adjoint(u)
        except NotImplementedError:
            raise InputError(
                f"{name} is a LinearOperator with no rmatvec. Give its adjoint too."
            ) from None
        if not (np.isfinite(forward).all() and np.isfinite(backward).all()):
            raise InputError(f"{name} is a LinearOperator whose products hold NaN or infinity.")
        # Between the rounding of double precision and that of single.
        if abs(u @ forward - w @ backward) > 1e-9 * (norm(forward) + norm(backward)):
            raise InputError(
                f"{name}'s rmatvec is not the adjoint of its matvec in double precision: u·(X w) "
                f"is {u @ forward:.10g}, but (Xᵀu)·w is {w @ backward:.10g}."
            )
        return matrix

    @property
    def stored(self) -> int:
        # Its cost is unknown. This is a guess: a short filter, or a fast transform.
        return 10 * sum(self.shape)

    def apply(self, w: Floats) -> Floats:
        return _each(self._forward, w, self.shape[0])

    def adjoint(self, u: Floats) -> Floats:
        return _each(self._backward, u, self.shape[1])

    def squared_norms(self, weights: Floats | None) -> Floats:
        """Estimates, unless there are few columns.

        They size steps and rounding, and bound nothing.
        """
        if weights is None:
            return self._plain_norms
        if len(weights) and weights.min() == weights.max():
            return np.asarray(weights[0] * self._plain_norms)
        return self._measured(weights)

    def _measured(self, weights: Floats) -> Floats:
        (n, p), random = self.shape, np.random.default_rng(0)
        if p <= 2 * PROBES:
            return np.array([self.apply(column) ** 2 @ weights for column in np.eye(p)])
        # Unlike random signs, normal probes never cancel, so only a blank column gets zero.
        roots = np.sqrt(weights)
        total = sum(self.adjoint(roots * random.standard_normal(n)) ** 2 for _ in range(PROBES))
        return pooled(np.asarray(total) / PROBES)

    @lazy
    def _plain_norms(self) -> Floats:
        return self._measured(np.ones(self.shape[0]))

    def absolute_apply(self, w: Floats) -> Floats:
        """Never above |X| w, so a violation that is measured against it is never understated."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (4, len(w)))
        signs[0] = 1
        return np.asarray(np.abs(self.apply(signs * w)).max(axis=0))

    def rows(self, rows: Rows) -> Matrix:
        kept = np.arange(self.shape[0])[rows]
        return ImplicitMatrix(
            (len(kept), self.shape[1]),
            lambda w: self.apply(w)[kept],
            lambda u: self.adjoint(np.bincount(kept, u, self.shape[0]).astype(float)),
        )

    def columns(self, columns: Indices) -> Matrix:
        return ImplicitMatrix(
            (self.shape[0], len(columns)),
            lambda w: self.apply(np.bincount(columns, w, self.shape[1]).astype(float)),
            lambda u: self.adjoint(u)[columns],
        )

    def compressed(self) -> Any:
        """The entries of a few chosen rows or columns."""
        n, p = self.shape
        return sparse.csc_array(self.adjoint(np.eye(n)) if n < p else self.apply(np.eye(p)).T)


def pooled(squares: Floats) -> Floats:
    """Mean squares from random probes, with one value for those that chance alone sets apart."""
    middle = np.median(squares)
    # With PROBES probes, chance next to never takes a mean square outside these limits.
    alike = (squares >= middle / 5) & (squares <= 3 * middle)
    return np.where(alike, squares[alike].mean(), squares) if alike.any() else squares


def _each(product: Product, vectors: Floats, size: int) -> Floats:
    """The product with one vector or with each row.

    A user's function gets and keeps only copies.
    """
    result = np.empty((*vectors.shape[:-1], size))
    for index in np.ndindex(vectors.shape[:-1]):
        checkpoint()
        result[index] = np.ravel(product(vectors[index].copy()))
    return result
