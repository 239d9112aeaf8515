"""A monotone logistic or Poisson fit to the points themselves, as least squares on their means.

Both have the slopes weight·(mean - y), and a rising link keeps the order, so they pool the same
neighbours and have the same duals.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit, logit

from fitproof.arrays import Floats
from fitproof.functions.row_losses import LogLoss, PoissonLoss
from fitproof.functions.smooth import RowSum
from fitproof.operators.sparse import Identity
from fitproof.program.least_squares import LeastSquares
from fitproof.program.program import Program
from fitproof.program.shaped import Shaped


class MeanFit(NamedTuple):
    """The least-squares program, and the link that takes its answer back."""

    squares: Program
    link: np.ufunc

    @staticmethod
    def of(program: Program) -> "MeanFit | None":
        if program not in _FOUND:
            _FOUND[program] = _recognised(program)
        return _FOUND[program]

    def linked(self, means: Floats, program: Program) -> Floats:
        """θ, exactly on its bounds. It is infinite where the labels or counts are separated."""
        own, given = self.squares.penalty, program.penalty
        with np.errstate(divide="ignore"):
            theta = np.where(means == own.lower, given.lower, self.link(means))
        return np.where(means == own.upper, given.upper, theta)


_FOUND: WeakKeyDictionary[Program, MeanFit | None] = WeakKeyDictionary()


def _recognised(program: Program) -> MeanFit | None:
    loss, h = program.loss, program.penalty
    function, design = loss.function, loss.design
    if not (isinstance(function, RowSum) and type(function.loss) in (LogLoss, PoissonLoss)):
        return None
    if not isinstance(design.matrix, Identity) or design.intercept or loss.offset is not None:
        return None
    if h.has_l2 or not all(piece.is_constraint for piece in program.pieces):
        return None
    is_logistic = isinstance(function.loss, LogLoss)
    mean, link = (expit, logit) if is_logistic else (np.exp, np.log)
    y, ends = (function.y + 1) / 2 if is_logistic else function.y, np.array([h.lower, h.upper])
    with np.errstate(all="ignore"):
        means = mean(ends)
        if (np.isinf(link(means)) != np.isinf(ends)).any():  # A bound is lost in rounding.
            return None
    bounds = replace(h, lower=means[0], upper=means[1])
    squares = Program(LeastSquares.of(design, -y, function.weights), bounds, program.pieces)
    shaped = Shaped.of(squares)
    return MeanFit(squares, link) if shaped and not shaped.bend.sign else None
