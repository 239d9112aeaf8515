"""The problem that the interior-point method takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.lazy import lazy
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Product
from fitproof.operators.split import Split
from fitproof.operators.stacked import Stacked
from fitproof.operators.triangular import damped_cholesky, safe_cholesky
from fitproof.program.program import Piece

NewtonSolve = Callable[[Floats, Floats, Floats, Floats], tuple[Floats, ...]]


@dataclass(frozen=True, eq=False)
class RowProblem:
    """Minimise Σ max(low·z, high·z) + ½‖Bθ + b‖² + ½ Σ ridge·θ² + linear·θ, with z = Aθ + offset.

    Every row has low < high, and at least one of them finite. `design` is A above B, and `offset`
    has b at its end.
    """

    design: Design
    offset: Floats
    function: Piecewise
    ridge: Floats
    linear: Floats

    @classmethod
    def of(
        cls,
        pieces: Sequence[Piece],
        squares: Sequence[Piece],
        ridge: Floats,
        linear: Floats,
        loose: Indices,
        theta: Floats,
    ) -> "RowProblem":
        """On the `loose` columns, with the others held at θ."""
        held = theta.copy()
        held[loose] = 0
        every = [*pieces, *squares]
        designs = [piece.design.columns(loose) for piece in every]
        is_split = (
            not any(each.shape[0] for each in designs[1:]) and Split.of(designs[0]) is not None
        )
        design = designs[0] if is_split else Design.of(Stacked(designs).joined())
        offset = np.concatenate([piece.argument(held) for piece in every])
        low, high = (
            np.concatenate([getattr(p.weighted, side) for p in pieces]) for side in ("low", "high")
        )
        return cls(design, offset, Piecewise(low, high), ridge[loose], linear[loose])

    @property
    def count(self) -> int:
        """The number of kinked rows."""
        return len(self.function.low)

    @lazy
    def is_linear(self) -> bool:
        return self.count == len(self.offset) and not self.ridge.any()

    def argument(self, theta: Floats) -> Floats:
        return self.design.apply(theta) + self.offset

    def terms(self, sizes: Floats) -> Floats:
        """|design|·sizes."""
        first = int(self.design.intercept)
        return self.design.matrix.absolute_apply(sizes[first:]) + float(sizes[:first].sum())

    def objective(self, theta: Floats, z: Floats) -> float:
        squares = z[self.count :] @ z[self.count :] + (self.ridge * theta) @ theta
        return float(self.function.value(z[: self.count]) + squares / 2 + self.linear @ theta)

    def gradient(self, theta: Floats, z: Floats, u: Floats) -> Floats:
        """The Lagrangian's gradient for the duals u of the kinked rows."""
        if self.is_linear:
            return self.design.adjoint(u) + self.linear
        return self.design.adjoint(np.append(u, z[self.count :])) + self.ridge * theta + self.linear

    @lazy
    def _is_tame(self) -> bool:
        """Whether it is a linear program of well-conditioned columns.

        What the stiffness then does to Cholesky's method does no harm to the steps.
        """
        hessian = Hessian(self.design, Diagonal(None))
        if not (self.is_linear and len(self.ridge)) or hessian.split:
            return False
        return safe_cholesky(hessian.gram, np.zeros(len(self.ridge))) is not None

    def newton(self, stiffness: Floats) -> NewtonSolve:
        """Factor the Newton system. What it gives finds the changes in θ, z and u."""
        if self._is_tame:
            inverse, is_factored = damped_cholesky(self.design.gram(stiffness), [0.0])
            if is_factored:
                return self._newton_by(inverse, stiffness)
        weights = np.append(stiffness, np.ones(len(self.offset) - self.count))
        factor = Hessian(self.design, Diagonal(weights)).factor(self.ridge, loose=True)
        return self._newton_by(factor.solve, stiffness)

    def _newton_by(self, inverse: Product, stiffness: Floats) -> NewtonSolve:
        def solve(theta: Floats, z: Floats, u: Floats, shifted: Floats) -> tuple[Floats, ...]:
            step = inverse(-self.gradient(theta, z, u + stiffness * shifted))
            move = self.design.apply(step)
            return step, move, stiffness * (move[: self.count] + shifted)

        return solve
