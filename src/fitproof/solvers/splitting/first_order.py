"""The primal-dual hybrid gradient method, over-relaxed, with restarts that rebalance its steps."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.program.point import Point
from fitproof.solvers.splitting.blocks import DualBlock
from fitproof.solvers.splitting.saddle import Saddle
from fitproof.threads import checkpoint

# A round ends in an estimate of the gap, which costs a step or two.
_STEPS_PER_ROUND = 20
# Anything below 2 converges, and the steps saved grow with it.
_RELAXATION = 1.8
# The distances between two restarts are noisy evidence for a step's length.
_LARGEST_CHANGE = 4.0
# The certificate minds an unbalanced dual more than a rough θ, so θ gets the longer steps.
_LEANING = 0.25


class HybridGradient:
    """θ takes a proximal step against the duals, and the duals one against θ extrapolated."""

    def __init__(self, saddle: Saddle) -> None:
        self._saddle, self._blocks = saddle, saddle.blocks
        self._leaning, self._must_restart = _LEANING, False
        self._drift = np.ones(len(self._blocks))
        self._norms = [_norm(*pair) for pair in zip(self._blocks, saddle.squares, strict=True)]
        self._tau = 1 / saddle.metric(self._norms)

    def favour_duals(self) -> None:
        """Lengthen θ's steps, which brings the duals into balance sooner."""
        self._leaning, self._must_restart = max(self._leaning / 4, _LEANING / 16), True

    def _pull(self, duals: list[Floats]) -> Floats:
        total = np.zeros(len(self._tau))
        for block, u in zip(self._blocks, duals, strict=True):
            total += block.design.adjoint(u)
        return total

    def _state(self) -> list[Floats]:
        return [self._saddle.theta, *(block.u for block in self._blocks)]

    def _move_to(self, state: list[Floats]) -> None:
        self._saddle.theta = state[0]
        for block, u in zip(self._blocks, state[1:], strict=True):
            block.u = u

    def _step(self) -> list[Floats]:
        saddle, tau = self._saddle, self._tau
        theta = saddle.prox(saddle.theta - tau * self._pull(self._state()[1:]), tau)
        ahead = 2 * theta - saddle.theta
        return [theta, *(block.resolve(block.piece.argument(ahead)) for block in self._blocks)]

    def _distance(self, one: list[Floats], other: list[Floats]) -> list[float]:
        """The squared distance in θ and in each dual, in the units of their steps."""
        steps = [self._tau, *(block.sigma for block in self._blocks)]
        return [float((a - b) @ ((a - b) / s)) for a, b, s in zip(one, other, steps, strict=True)]

    def rounds(self) -> Iterator[Point]:
        """A point after every few steps, without end."""
        anchor, done, since, first = self._state(), 0, 0, np.inf
        while True:
            for _ in range(_STEPS_PER_ROUND):
                checkpoint()
                before, after = self._state(), self._step()
                self._move_to([_relaxed(a, b) for a, b in zip(before, after, strict=True)])
            yield self._saddle.point(after[0], after[1:])
            done, since = done + 1, since + 1
            residual = sum(self._distance(before, after))
            first = residual if since == 1 else first
            if residual > 4 * first:  # With steps short enough, it would not grow.
                self._norms = [1.5 * each for each in self._norms]
                self._tau, first = self._tau / 1.5, residual
            # Restart when the residual's length has fallen fivefold, or else at growing intervals.
            if self._must_restart or residual < 0.04 * first or since >= 0.3 * done:
                self._move_to(after)
                self._rebalance(anchor, after)
                anchor, since, self._must_restart = after, 0, False

    def _rebalance(self, anchor: list[Floats], state: list[Floats]) -> None:
        """Choose each block's step so that θ and its dual have come equally far."""
        moved = (state[0] - anchor[0]) ** 2
        for index, dual in enumerate(self._distance(anchor, state)[1:]):
            primal = self._norms[index] * float(self._saddle.squares[index] @ moved)
            ratio = self._leaning * dual / primal if primal > 0 else np.inf if dual else 1.0
            wanted = ratio**0.25  # Half of the way there, on a log scale.
            factor = np.clip(wanted, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
            factor = np.clip(factor, 1e-4 / self._drift[index], 1e4 / self._drift[index])
            self._drift[index] *= factor
            self._saddle.stiffen(index, factor)
        self._tau = 1 / self._saddle.metric(self._norms)


def _norm(block: DualBlock, squares: Floats) -> float:
    """The largest eigenvalue of Aᵀ·sigma·A over its diagonal, by power iteration, with a margin."""
    scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
    probe = np.random.default_rng(0).standard_normal(len(scale))
    for _ in range(20):
        theta = scale * probe / (norm(probe) or 1.0)
        probe = scale * block.design.adjoint(block.sigma * block.design.apply(theta))
    return 1.1 * norm(probe)


def _relaxed(before: Floats, after: Floats) -> Floats:
    moved = after - before
    moved *= _RELAXATION
    moved += before
    return moved
