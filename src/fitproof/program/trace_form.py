"""The quadratic objectives whose least value on orthonormal columns can be bounded."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_quadratic, smooth_part

# Q costs a gradient for each row and then all its eigenvectors, each time that it is judged.
_MOST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TraceForm:
    """½ tr(WᵀQW) + C·W + constant, with Q held as its rising eigenvalues and their vectors."""

    values: Floats
    vectors: Floats
    C: Floats
    constant: float

    @classmethod
    def of(cls, program: Program, region: Piece) -> "TraceForm | None":
        """The program's objective in this form, if it has it and is small enough."""
        size, k = program.loss.size, region.function.columns
        if not is_quadratic(program) or region.design.shape[0] != size or size > _MOST_ROWS * k:
            return None
        constant, linear = smooth_part(program, np.zeros(size))

        def bent(theta: Floats) -> Floats:
            far = 2.0**60  # So far out that taking the linear part away costs no digits.
            return ((smooth_part(program, far * theta)[1] - linear) / far).reshape(-1, k)

        Q = np.array([bent(np.eye(1, size, j)[0])[:, 0] for j in range(0, size, k)])
        probe = np.random.default_rng(0).standard_normal((len(Q), k))
        expected = Q @ probe
        # The two must agree but for the rounding of one product.
        if not norm(np.ravel(bent(probe.ravel()) - expected)) <= 1e-13 * norm(expected.ravel()):
            return None  # The columns are weighted differently.
        return cls(*np.linalg.eigh(Q), linear.reshape(-1, k), constant)

    @property
    def rounding(self) -> float:
        size = self.C.shape[1] * np.abs(self.values).max() + np.abs(self.C).sum()
        return float(16 * EPS * math.sqrt(len(self.values)) * (size + abs(self.constant)))

    def starts(self) -> list[Floats]:
        """Matrices whose polar factors minimise the quadratic part, and the linear part."""
        lowest = self.vectors[:, : self.C.shape[1]]
        left, _, right = np.linalg.svd(-lowest.T @ self.C)
        return [lowest @ left @ right, -self.C] if self.C.any() else [lowest]

    def lower_bound(self, W: Floats) -> float:
        """The better of each part's own least value, and the Lagrangian's with W's multipliers."""
        apart = self.values[: W.shape[1]].sum() / 2 - np.linalg.norm(self.C, "nuc")
        W, C = self.vectors.T @ W, self.vectors.T @ self.C
        products = W.T @ (self.values[:, None] * W + C)
        multipliers, turn = np.linalg.eigh((products + products.T) / 2)
        spare = 4 * EPS * max(np.abs(self.values).max(), np.abs(multipliers).max())
        multipliers = np.minimum(multipliers, self.values[0] - spare)
        dual = multipliers.sum() - ((C @ turn) ** 2 / (self.values[:, None] - multipliers)).sum()
        return float(np.fmax(apart, dual / 2)) + self.constant
