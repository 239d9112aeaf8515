"""A logistic or Poisson loss on chunks. One pass gives its value, gradient and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.smooth import RowSum
from fitproof.operators.blocks import Block
from fitproof.operators.summaries import Triangle

# The loss of a block's y and weights, as a function of its predictions.
FunctionOf = Callable[[Block], RowSum]


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss to second order, over θ: the coefficients of [1, X - shift].

    Attributes
    ----------
    value, constant
        The loss from the saturated model, and the saturated model's own.
    reach
        The largest size of each column.
    moves
        Under a trial direction, the largest change of a prediction, and the largest that raises
        its row's loss in the end.
    """

    value: float
    constant: float
    gradient: Floats
    curvature: Triangle
    reach: Floats
    moves: Floats

    def __add__(self, other: "Expansion") -> "Expansion":
        return Expansion(
            self.value + other.value,
            self.constant + other.constant,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
            np.maximum(self.reach, other.reach),
            np.maximum(self.moves, other.moves),
        )

    def scaled_inverse(self) -> Floats:
        """B with BBᵀ the inverse of the Hessian, on the directions that it sees."""
        R = self.curvature.R
        lengths = np.linalg.norm(R, axis=0)
        lengths[lengths == 0] = 1
        _, sizes, right = np.linalg.svd(R / lengths)
        # Below some hundreds of roundings, a direction is only a redundant column's.
        seen = sizes > 1e-13 * sizes[0]
        return np.asarray(right[seen].T / sizes[seen] / lengths[:, None])

    def as_squares(self, theta: Floats) -> Triangle:
        """Rows and a target, whose half sum of squares is the quadratic model less a constant."""
        R, root = self.curvature.R, self.scaled_inverse()
        target = R @ (theta - root @ (self.gradient @ root))
        return Triangle(
            np.pad(np.column_stack([R, target]), ((0, 1), (0, 0))),
            np.append(self.curvature.shift, 0),
        )


def predictions(block: Block, theta: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """The shifted columns, and η."""
    Z = np.subtract(block.X, shift, order="F")  # Sums down the columns are much the faster so.
    eta = Z @ theta[1:] + theta[0]
    return Z, eta if block.offset is None else eta + block.offset


def expand(
    function_of: FunctionOf, theta: Floats, shift: Floats, direction: Floats, block: Block
) -> Any:
    if not len(block):
        return None
    function, (Z, eta) = function_of(block), predictions(block, theta, shift)
    value, slopes = function.evaluate(eta)
    bends = function.curvature(eta).diagonal(len(eta)) if np.isfinite(value) else np.zeros(len(eta))
    move, side = Z @ direction[1:] + direction[0], function.loss.falls_towards(function.y)
    moves = np.array([np.abs(move).max(), np.where(side == 0, np.abs(move), -side * move).max()])
    triangle = Triangle(Triangle.of(Z, bends, 0 * shift).R, shift)
    reach = np.append(1.0, np.maximum(Z.max(axis=0), -Z.min(axis=0)))
    return Expansion(
        value, function.constant, np.append(slopes.sum(), slopes @ Z), triangle, reach, moves
    )
