"""A logistic or Poisson loss on chunks. One pass gives its value, gradient and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.smooth import RowSum
from fitproof.lazy import lazy
from fitproof.operators.blocks import Block, Shifted
from fitproof.operators.chunked import total
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.level_summaries import LevelTriangle, Summary
from fitproof.operators.levels import LevelRoots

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
    curvature: Summary
    reach: Floats
    moves: Floats

    def __add__(self, other: "Expansion") -> "Expansion":
        return Expansion(
            self.value + other.value,
            self.constant + other.constant,
            self.gradient + other.gradient,
            total(self.curvature, other.curvature),
            np.maximum(self.reach, other.reach),
            np.maximum(self.moves, other.moves),
        )

    @lazy
    def inverse_root(self) -> tuple[Floats, LevelRoots | None]:
        """A root of the inverse of the Hessian, on the directions that it sees."""
        if isinstance(self.curvature, LevelTriangle):
            rows, weights = self.curvature.rows()
            design = Design(rows, True, np.zeros(rows.shape[1]))
            factor = Hessian(design, Diagonal(weights)).factor()
            root, own = factor.split_inverse_root()
            shared = np.zeros((factor.size, root.shape[1]))
            shared[factor.kept] = root
            if own is not None:
                own = LevelRoots(factor.size, np.append(factor.kept, -1)[own.places], own.blocks)
            return shared, own
        R = self.curvature.R
        lengths = np.linalg.norm(R, axis=0)
        lengths[lengths == 0] = 1
        _, sizes, right = np.linalg.svd(R / lengths)
        # Below some hundreds of roundings, a direction is only a redundant column's.
        seen = sizes > 1e-13 * sizes[0]
        return np.asarray(right[seen].T / sizes[seen] / lengths[:, None]), None

    @property
    def rank(self) -> int:
        shared, own = self.inverse_root
        return int(shared.shape[1]) + (0 if own is None else int(own.is_level.sum()))

    @property
    def folded_root(self) -> Floats:
        """Columns whose product with a row has the row's length under the inverse Hessian."""
        shared, own = self.inverse_root
        return shared if own is None else np.hstack([shared, own.folded])

    def as_squares(self, theta: Floats) -> Summary:
        """Rows and a target, whose half sum of squares is the quadratic model less a constant."""
        shared, own = self.inverse_root
        step = shared @ (self.gradient @ shared)
        if own is not None:
            step += own.times(own.adjoint(self.gradient[:, None]))[:, 0]
        return self.curvature.with_target(theta - step)


def predictions(block: Block, theta: Floats, shift: Floats) -> tuple[Shifted, Floats]:
    """The shifted design, and η."""
    eta = (Z := block.shifted(shift)).apply(theta)
    return Z, eta if block.offset is None else eta + block.offset


def expand(
    function_of: FunctionOf, theta: Floats, shift: Floats, direction: Floats, block: Block
) -> Any:
    if not len(block):
        return None
    function, (Z, eta) = function_of(block), predictions(block, theta, shift)
    value, slopes = function.evaluate(eta)
    bends = function.curvature(eta).diagonal(len(eta)) if np.isfinite(value) else np.zeros(len(eta))
    move, side = Z.apply(direction), function.loss.falls_towards(function.y)
    moves = np.array([np.abs(move).max(), np.where(side == 0, np.abs(move), -side * move).max()])
    return Expansion(
        value, function.constant, Z.adjoint(slopes), Z.triangle(bends), Z.reach(), moves
    )
