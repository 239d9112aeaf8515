"""Columns within the levels of some factors, and Newton's method with those factors absorbed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fitproof.arrays import EPS, Floats, Mask, largest, norm
from fitproof.certificate.blocks import block_bound, length_under
from fitproof.certificate.bound import Bound
from fitproof.functions.smooth import RowSum
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.grouped.absorbed import LevelSolver
from fitproof.operators.grouped.design import Block, BlockDesign
from fitproof.operators.triangular import DATA_ROUNDING, CholeskyFactor, ranked_qr, tall_qr
from fitproof.solvers.steps.line_search import backtrack
from fitproof.threads import checkpoint, map_threads

# Of a column's spread, a smaller share within the levels is what the solver leaves of a zero.
_EXPLAINED = 1e-9
# The largest change of a linear predictor in a last step, and in the one before it.
_SETTLED, _NEAR = 1e-7, 1e-3
_SAFE, _MOST_STEPS = 0.5, 100


class Absorber:
    """The levels of some factors, none of which is nested in another, under the rows' weights."""

    def __init__(self, design: BlockDesign, weights: Floats | None) -> None:
        self.design, self.weights = design, weights
        self.solver = LevelSolver(design, design.products(weights))

    @classmethod
    def of(cls, blocks: Sequence[Block], weights: Floats | None) -> "Absorber":
        return cls(BlockDesign(blocks, DenseMatrix(np.empty((len(blocks[0].codes), 0)))), weights)

    def totals(self, rows: Floats, weights: Floats | None = None) -> Floats:
        """By level, a column for each row."""
        weighted, adjoint = Diagonal(weights).times, self.design.whole.adjoint
        sums = map_threads(lambda row: adjoint(weighted(row)), list(rows)) if len(rows) else []
        return np.reshape(sums, (len(rows), self.design.size)).T

    def effects(self, rows: Floats) -> Floats:
        """The weighted least-squares fit of the levels to each row."""
        totals = self.totals(rows, self.weights)
        return self.solver.solve(totals) if len(rows) else totals

    def less(self, rows: Floats, effects: Floats) -> Floats:
        found = np.empty(rows.shape)

        def fill(k: int) -> None:
            np.subtract(rows[k], self.design.whole.apply(effects[:, k]), out=found[k])

        if len(rows):
            map_threads(fill, range(len(rows)))
        return found

    def within(self, rows: Floats) -> Floats:
        """What the levels leave of each row."""
        rows = rows - rows.mean(axis=1, keepdims=True)
        return self.less(rows, self.effects(rows))

    def leverage(self) -> Floats:
        """Exact for the largest factor. What the others add is spread by the rows' weights."""
        first = max(self.design.given, key=lambda block: block.count)
        weights = Diagonal(self.weights).diagonal(len(first.codes))
        own = weights / np.bincount(first.codes, weights)[first.codes]
        others, rest = (
            self.design.size - first.count - len(self.design.given) + 1,
            weights * (1 - own),
        )
        return np.asarray(np.minimum(own + others * rest / (rest.sum() or 1), 1))


def independent(within: Floats, lengths: Floats, weights: Floats | None) -> CholeskyFactor:
    """The triangle of columns within the levels, given their lengths before."""
    triangle = tall_qr(Design.of(DenseMatrix(within.T)), weights) if len(within) else within[:, :0]
    return ranked_qr(triangle, lengths * (_EXPLAINED / DATA_ROUNDING))


class Optimum(NamedTuple):
    """`within` is the kept columns under the last weights. `running` rows have no finite fit."""

    slopes: Floats
    effects: Floats
    eta: Floats
    within: Floats
    absorber: Absorber
    bound: Bound
    running: Mask | None


@dataclass(eq=False)
class AbsorbedNewton:
    """Minimises f(Xβ + the levels' effects + offset), for centred columns X, given by rows.

    It works on orthonormal columns Q within the levels, with X = the levels' `means` + Q·triangle.
    """

    function: RowSum
    X: Floats
    offset: Floats
    absorber: Absorber
    is_quadratic: bool

    def __post_init__(self) -> None:
        weights, means = self.absorber.weights, self.absorber.effects(self.X)
        within = self.absorber.less(self.X, means)
        lengths = np.array([length_under(weights, row) for row in self.X])
        self.factor = independent(within, lengths, weights)
        if len(kept := self.factor.kept) < len(self.X):
            self.X, within, means = self.X[kept], within[kept], means[:, kept]
        self._means, self._inverse = means, self.factor.inverse_root()
        self._Q = self._inverse.T @ within
        # Under other weights, Q has means of its own, and a Gram matrix that is no identity.
        self._drift, self._gram = np.zeros(means.shape), np.eye(len(kept))

    def _reweigh(self, weights: Floats) -> None:
        self.absorber = Absorber(self.absorber.design, weights)
        if len(Q := self._Q):
            totals = self.absorber.totals(Q, weights)
            self._drift = self.absorber.solver.solve(totals)
            self._gram = (Q * weights) @ Q.T - totals.T @ self._drift

    def _step(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """For β and for the effects, and the move of η."""
        design = self.absorber.design.whole
        totals, weights = design.adjoint(slopes), self.absorber.weights
        size = length_under(None if weights is None else 1 / weights, slopes)
        along = self._drift.T @ totals - self._Q @ slopes
        along = cho_solve(cho_factor(self._gram), along) if len(along) else along
        levels = -self.absorber.solver.solve(totals, size) - self._drift @ along
        beta = self._inverse @ along
        return beta, levels - self._means @ beta, design.apply(levels) + along @ self._Q

    def _eta(self, beta: Floats, effects: Floats) -> Floats:
        return np.asarray(beta @ self.X + self.absorber.design.whole.apply(effects) + self.offset)

    def run(self, start: Floats) -> Optimum:
        """The absorber has the curvature at `start`, a value of η that need not be the model's."""
        function, weights = self.function, Diagonal(self.absorber.weights)
        beta, effects, eta = self._step(function.slope(start) + weights.times(self.offset - start))
        eta = self._eta(beta, effects) if self.is_quadratic else eta + self.offset
        (slopes, bends), is_fresh, running = self._steering(eta), self.is_quadratic, None
        for count in range(3 if self.is_quadratic else _MOST_STEPS):
            checkpoint()
            try:
                if bends is not None:
                    self._reweigh(bends)
                step, levels, move = self._step(slopes)
            except (np.linalg.LinAlgError, ValueError):
                move, running = np.zeros(len(eta)), self._fitted_exactly(eta)
                break
            size = largest(np.abs(move))
            if is_fresh and size <= self._settled(eta):
                break
            if count > 5 and (running := self._running(move, size)) is not None:
                break

            # So short a step of Newton's cannot overshoot, and the loss costs more than its slope.
            length = 1.0 if self.is_quadratic or size < _SAFE else self._length(eta, move)
            if not length:
                break
            beta, effects = beta + length * step, effects + length * levels
            is_fresh = self.is_quadratic or size < _NEAR
            eta = self._eta(beta, effects) if is_fresh else eta + length * move
            slopes, bends = self._steering(eta)
        else:
            move = self._step(slopes)[2]
        bound = self._judged(beta, effects, eta if is_fresh else self._eta(beta, effects), move)
        Q = self._Q if self.is_quadratic else self.absorber.less(self._Q, self._drift)
        return Optimum(beta, effects, eta, self.factor.R.T @ Q, self.absorber, bound, running)

    def _steering(self, eta: Floats) -> tuple[Floats, Floats | None]:
        if self.is_quadratic:
            return self.function.slope(eta), None
        bends = self.function.curvature(eta).diagonal(len(eta))
        return self.function.slope(eta), np.maximum(bends, 1e-150)

    def _length(self, eta: Floats, move: Floats) -> float:
        def value(length: float) -> float:
            return self.function.evaluate(eta + length * move)[0]

        found = backtrack(value, float, start := value(0), allowance=1e-12 * start)
        return 0.0 if found is None else found.length

    def _settled(self, eta: Floats) -> float:
        """Least squares' η is the residual."""
        if not self.is_quadratic:
            return _SETTLED
        return 1e-9 * norm(eta) / math.sqrt(len(eta)) + 100 * EPS * largest(np.abs(self.offset))

    def _running(self, move: Floats, size: float) -> Mask | None:
        """A step that takes some rows towards a loss of zero, and moves no other, never ends."""
        towards = self.function.loss.falls_towards(self.function.y) * move
        if size < 0.05 or np.abs(move[towards <= 0]).max(initial=0) > 1e-6 * size:
            return None
        return np.asarray(towards > 1e-2 * size)

    def _fitted_exactly(self, eta: Floats) -> Mask | None:
        """The rows whose weights have vanished, where that has left the system singular."""
        bends = self.function.curvature(eta).diagonal(len(eta))
        is_falling = self.function.loss.falls_towards(self.function.y) * eta > 0
        found = is_falling & (bends < 1e-10 * self.function.plain_curvature().diagonal(len(eta)))
        return found if found.any() else None

    def _judged(self, beta: Floats, effects: Floats, eta: Floats, move: Floats) -> Bound:
        levels, weights = self.absorber.design.whole, self.absorber.weights
        own = np.array([length_under(weights, row) for row in self.X])
        norms = np.append(self.absorber.solver.lengths, own)
        size = length_under(weights, self.offset, eta) + float(np.abs(beta) @ own)
        theta = np.append(effects, beta)

        def adjoint(u: Floats) -> Floats:
            return np.append(levels.adjoint(u), self.X @ u)

        repair = Diagonal(weights), move
        free = np.zeros(len(theta), bool)
        return block_bound(self.function, eta, size, theta, free, adjoint, norms, repair)
