"""Stochastic gradient descent on a whole problem, to be judged like any other solver."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare, HalfSquare, LogLoss
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.solver import Solver
from fitproof.solvers.stochastic.learner import Learner, LearningPlan
from fitproof.solvers.stochastic.moments import RunningMoments
from fitproof.solvers.stochastic.rows import LOGISTIC, RowLosses

# It makes enough passes for this many steps, within these limits.
_STEPS, _FEWEST_PASSES, _MOST_PASSES = 1 << 22, 32, 2048
# Before this many passes, the gap says little about its pace.
_FIRST_PASSES = 8


class StochasticGradient(Solver):
    """Passes over shuffled rows. The gap is checked whenever their number has doubled.

    SGD gains digits slowly. Those that it cannot gain in its passes are left to the other solvers.
    """

    name = "sgd"
    description = (
        "averaged stochastic gradient steps, finished by another solver if they fall short"
    )
    must_be_named = takes_many_steps = True
    runs = 1

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if program.penalty.has_bounds:
            return "it does not handle bounds"
        if len(program.pieces) + program.has_loss != 1 or not _has_row_loss(program):
            return (
                "it is for one squared, logistic, hinge, absolute or Huber loss, with L1 and ridge"
            )
        design = _design(program)
        if design.matrix.is_explicit and design.matrix.holds_data:
            return None
        return "it needs the rows of X, in memory"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        design, losses = _design(program), _losses(program)
        matrix, first, n = design.matrix, int(design.intercept), design.shape[0]
        X = (
            sparse.csr_array(matrix.compressed())
            if matrix.is_sparse
            else np.ascontiguousarray(matrix.dense())
        )
        plan = LearningPlan(
            program.penalty.l1[first:] / n, program.penalty.l2[first:] / n, design.intercept, 0.0
        )
        learner = Learner.starting_at(start.theta[first:], start.theta[:first].sum())
        moments, duals = RunningMoments.of(X, losses.table[:, 3]), np.zeros(n)
        random, most = np.random.default_rng(0), min(max(_STEPS // n, _FEWEST_PASSES), _MOST_PASSES)
        for passes in range(1, most + 1):
            order = random.permutation(n)
            slopes = learner.learn(X, losses, order, moments, plan)
            duals[order] += 2 / (passes + 1) * (slopes - duals[order])
            point = program.loss.at(design.pad(*learner.answer(plan)))
            if program.pieces:
                point.duals = [Dual(duals.copy())]
            yield point
            if passes.bit_count() == 1:
                shortfall = self.context.shortfall(program, point, tol)
                if shortfall <= 1:
                    return
                # At best, the gap falls with the square of the passes.
                if passes >= _FIRST_PASSES and shortfall > (most / passes) ** 2:
                    break
        yield self.context.solve(program, point.theta, refuses=True).point


def _has_row_loss(program: Program) -> bool:
    if program.has_loss:
        function = program.loss.function
        return isinstance(function, RowSum) and type(function.loss) in (
            HalfSquare,
            LogLoss,
            CappedSquare,
        )
    piece = program.pieces[0]
    is_loss = piece.transform is None and not piece.is_constraint
    return is_loss and isinstance(piece.function, Piecewise) and piece.function.is_bounded


def _design(program: Program) -> Design:
    return program.loss.design if program.has_loss else program.pieces[0].design


def _losses(program: Program) -> RowLosses:
    offset = program.loss.offset if program.has_loss else program.pieces[0].offset
    offset = np.zeros(_design(program).shape[0]) if offset is None else offset
    if not program.has_loss:
        low, high = program.pieces[0].weighted.low, program.pieces[0].weighted.high
        sizes = np.where(high > low, high - low, 1.0)
        return RowLosses.of(offset, low / sizes, high / sizes, high - low, 0.0)
    function = program.loss.function
    assert isinstance(function, RowSum)
    weights = 1.0 if function.weights is None else function.weights
    if isinstance(function.loss, LogLoss):
        return RowLosses.one_sided(offset, function.y, 1.0, weights, LOGISTIC)
    low, high = function.y.T if isinstance(function.loss, CappedSquare) else (-np.inf, np.inf)
    return RowLosses.of(offset, low, high, weights, 1.0)
