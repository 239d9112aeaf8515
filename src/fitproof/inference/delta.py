"""The delta method: intervals for smooth functions of the parameters.

The error of g·parameters is the length of g·root. Squaring the root first would lose half of the
digits, and all of them for a predictor such as a timestamp.
"""

from dataclasses import dataclass, field

import numpy as np

from fitproof.arrays import Floats
from fitproof.inference.covariance import Root, lengths
from fitproof.operators.design import Design

Ends = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Delta:
    """Some linear predictors, and how far the parameters' errors move them.

    Attributes
    ----------
    design
        Each predictor's slopes by the coefficients of one equation.
    root
        Of the covariance of all the parameters.
    reach
        The quantile of t or z for the intervals' `level`.
    centre
        Any row that is to be taken from each of the design's.
    beside
        What random effects add to each predictor's moves, and further moves of their own.
    """

    eta: Floats
    design: Design
    root: Root
    level: float
    reach: float
    centre: Floats | None = field(default=None, kw_only=True)
    beside: tuple[Floats, Floats] | None = field(default=None, kw_only=True)

    def moves(self, equation: int = 0) -> Floats:
        """A root of the covariance of the predictors."""
        width = self.design.shape[1]
        root = self.root.folded[equation * width : (equation + 1) * width]
        moves = self.design.apply(root.T).T
        if self.beside is not None:
            return np.hstack([moves + self.beside[0], self.beside[1]])
        return moves if self.centre is None else moves - self.centre @ root

    def ancillary_moves(self) -> Floats:
        """The same for the parameters that follow the coefficients of one equation."""
        return self.root.folded[self.design.shape[1] :]

    def around(self, centre: Floats, moves: Floats) -> Ends:
        half = self.reach * lengths(moves)
        return centre - half, centre + half

    def beyond(self, distance: Floats | float, moves: Floats) -> Floats:
        """A distance that a new observation's own noise sets, widened by the estimate's error."""
        return np.asarray(np.hypot(distance, self.reach * lengths(moves)))
