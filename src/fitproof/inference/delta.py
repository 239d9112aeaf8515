"""The delta method: intervals for smooth functions of the parameters.

The error of g·parameters is the length of g·root. Squaring the root first would lose half of the
digits, and all of them for a predictor such as a timestamp.
"""

from dataclasses import dataclass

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
    """

    eta: Floats
    design: Design
    root: Root
    level: float
    reach: float

    def moves(self, equation: int = 0) -> Floats:
        """A root of the covariance of the predictors."""
        width = self.design.shape[1]
        return self.design.apply(self.root.folded[equation * width : (equation + 1) * width].T).T

    def ancillary_moves(self) -> Floats:
        """The same for the parameters that follow the coefficients of one equation."""
        return self.root.folded[self.design.shape[1] :]

    def around(self, centre: Floats, moves: Floats) -> Ends:
        half = self.reach * lengths(moves)
        return centre - half, centre + half

    def beyond(self, distance: Floats | float, moves: Floats) -> Floats:
        """A distance that a new observation's own noise sets, widened by the estimate's error."""
        return np.asarray(np.hypot(distance, self.reach * lengths(moves)))
