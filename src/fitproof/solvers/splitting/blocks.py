"""Each piece of a program as a dual that answers to the piece's argument z."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, Indices
from fitproof.functions.kinked import GroupNorm, MaxAbs, Piecewise
from fitproof.functions.spectral import NuclearNorm, SemidefiniteCone, singular_values
from fitproof.operators.curvature import Coupled, Curvature, Diagonal
from fitproof.program.least_squares import is_square
from fitproof.program.program import Piece
from fitproof.solvers.steps.line_search import backtrack


@dataclass(frozen=True, eq=False)
class Bend:
    """The derivative of a dual in z: weight·base - Σ over groups of lost·lostᵀ + added·addedᵀ."""

    base: Curvature
    weight: float = 1.0
    lost: Floats | None = None
    groups: Indices | None = None
    added: Floats | None = None

    def times(self, v: Floats) -> Floats:
        product = self.weight * self.base.times(v)
        if self.lost is not None and self.groups is not None:
            product -= self.lost * np.bincount(self.groups, self.lost * v)[self.groups]
        return product if self.added is None else product + self.added * (self.added @ v)


class DualBlock(ABC):
    """A piece with its dual `u`, and the dual's step on each row, `sigma`.

    Attributes
    ----------
    limit
        The piece's limit, which a solver may lower a little to end on the right side of it.
    multiplier
        The weight that went with the last dual given.
    """

    def __init__(self, piece: Piece) -> None:
        self.piece, self.design, self.limit = piece, piece.design, piece.limit
        self.u, self.sigma = np.zeros(piece.design.shape[0]), np.ones(piece.design.shape[0])
        self.multiplier = piece.weight if piece.limit is None else 0.0

    @property
    def has_dual(self) -> bool:
        """Whether the augmented Lagrangian needs one. A smooth term of the objective does not."""
        return not self.piece.is_smooth or self.limit is not None

    @abstractmethod
    def resolve(self, z: Floats) -> Floats:
        """The prox of the conjugate, with step sigma, at u + sigma·z."""

    def slope(self, z: Floats) -> Floats:
        """The slope at z of this piece's term in the augmented Lagrangian."""
        return self.resolve(z)

    def bend(self, z: Floats) -> Bend:
        """The derivative of `slope`, which Newton's steps need."""
        raise NotImplementedError

    def accept(self, z: Floats) -> None:
        """Move the dual to `slope`."""
        self.u = self.slope(z)

    def evened(self, values: Floats) -> Floats:
        """With one value for rows that must share their step."""
        return np.full(len(values), values.mean())


class _NormBlock(DualBlock):
    """A sum of lengths, each with a factor."""

    @abstractmethod
    def _lengths(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        """The lengths in v, with their factors and steps."""

    def resolve(self, z: Floats) -> Floats:
        v = self.sigma * z
        v += self.u
        if self.limit is None:
            return np.asarray(self.piece.weighted.project_dual(v))
        lengths, factors, steps = self._lengths(v)
        costs, limit = factors / steps, self.limit

        def excess(multiplier: float) -> tuple[float, float]:
            beyond = np.maximum(lengths - multiplier * factors, 0)
            return float(costs @ beyond - limit), float((costs * (beyond > 0)) @ factors)

        self.multiplier = _root(excess, self.multiplier, 50)
        if not self.multiplier:
            return np.zeros_like(v)
        return np.asarray(self.piece.function.scaled(self.multiplier).project_dual(v))

    def _from_limit(self, u: Floats, outside: Floats) -> Floats | None:
        """What a limit adds to the bend, because its multiplier moves too."""
        if self.limit is None or not self.multiplier:
            return None
        return np.asarray(u * outside / np.sqrt((u * u / self.sigma) @ outside))


class EntryBlock(_NormBlock):
    """A `Piecewise` function."""

    def _lengths(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        return np.abs(v), np.abs(self.piece.function.slopes(v)), self.sigma

    def bend(self, z: Floats) -> Bend:
        u = self.resolve(z)
        outside = 1.0 * (u != self.sigma * z + self.u)
        return Bend(Diagonal(self.sigma * (1 - outside)), added=self._from_limit(u, outside))

    def evened(self, values: Floats) -> Floats:
        return values


class GroupBlock(_NormBlock):
    """A `GroupNorm`."""

    def _lengths(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        function = self.piece.function
        steps = np.empty(len(function.factors))
        steps[function.groups] = self.sigma
        return function.lengths(v), function.factors, steps

    def bend(self, z: Floats) -> Bend:
        function, u, v = self.piece.function, self.resolve(z), self.sigma * z + self.u
        lengths, radii = function.magnitudes(v), self.multiplier * function.steepness(len(z))
        outside = lengths >= radii
        lengths[lengths == 0] = 1
        weights = self.sigma * np.where(outside, radii / lengths, 1)
        lost = np.sqrt(weights) * v / lengths * outside
        added = self._from_limit(u, 1.0 * outside)
        return Bend(Diagonal(weights), 1.0, lost, function.groups, added)

    def evened(self, values: Floats) -> Floats:
        groups = self.piece.function.groups
        return np.asarray((np.bincount(groups, values) / np.bincount(groups))[groups])


class MaxBlock(DualBlock):
    """A `MaxAbs`."""

    def resolve(self, z: Floats) -> Floats:
        function, v = self.piece.function, self.u + self.sigma * z
        if self.limit is None:
            return np.asarray(self.piece.weighted.project_dual(v))
        u = np.sign(v) * np.maximum(np.abs(v) - self.sigma * self.limit / function.weights, 0)
        self.multiplier = function.gauge(u)
        return np.asarray(u)

    def bend(self, z: Floats) -> Bend:
        u = self.resolve(z)
        base = Diagonal(self.sigma * (u != 0))
        if self.limit is not None or (u == self.u + self.sigma * z).all():
            return Bend(base)
        normal = np.sign(u) / self.piece.function.weights
        lost = normal * np.sqrt(self.sigma / (normal @ normal))
        return Bend(base, lost=lost, groups=np.zeros(len(u), np.intp))


class SpectralBlock(DualBlock):
    """A function of singular values or eigenvalues. It takes first-order steps only.

    Attributes
    ----------
    primal
        The z that goes with the last dual. Its rank is exact.
    """

    primal: Floats | None = None

    def resolve(self, z: Floats) -> Floats:
        function, v = self.piece.function, self.u + self.sigma * z
        if self.limit is not None:
            beyond = (
                np.cumsum(singular_values(v.reshape(function.shape)))
                - self.sigma[0] * self.limit / function.factor
            )
            self.multiplier = (
                max((beyond / np.arange(1, len(beyond) + 1)).max(), 0) / function.factor
            )
        u = function.scaled(self.multiplier).project_dual(v)
        self.primal = (v - u) / self.sigma
        return np.asarray(u)


class SmoothBlock(DualBlock):
    """A smooth function. Its prox is that of a quadratic model, which follows the answers."""

    def __init__(self, piece: Piece, z: Floats) -> None:
        super().__init__(piece)
        self._is_square = is_square(piece.function)
        self._centre, self._bends = z, piece.function.curvature(z).diagonal(len(z))
        self._level, self._slope = piece.function.evaluate(z)
        self._accepted = 0.0

    def resolve(self, z: Floats) -> Floats:
        if self._is_square and self.limit is None:
            stiff = self.multiplier * self._bends
            return np.asarray((self.u + self.sigma * z) * (stiff / (stiff + self.sigma)))
        pull = self.u + self.sigma * (z - self._centre)
        if self.limit is not None:
            self._accepted = self.multiplier = self._multiplier_for(pull, self.limit)
        move = self._move(pull, self.multiplier)
        self._follow(move)
        return pull - self.sigma * move

    def _move(self, pull: Floats, weight: float) -> Floats:
        return np.asarray((pull - weight * self._slope) / (self.sigma + weight * self._bends))

    def _multiplier_for(self, pull: Floats, limit: float) -> float:
        def excess(weight: float) -> tuple[float, float]:
            move = self._move(pull, weight)
            slope = self._slope + self._bends * move
            level = self._level + 0.5 * (slope + self._slope) @ move
            return level - limit, slope @ (slope / (self.sigma + weight * self._bends))

        # Few steps, because a model made far from the answer may never come under the limit.
        found = _root(excess, self.multiplier, 3)
        return min(found, 2 * self.multiplier) if self.multiplier else found

    def _follow(self, move: Floats) -> None:
        function = self.piece.function
        if not self._is_square:
            move = np.clip(move, -function.unit, function.unit)

        def moved(length: float) -> tuple[Floats, float, Floats]:
            centre = self._centre + (move if length == 1 else length * move)
            level, slope = function.evaluate(centre)
            return centre, level, slope

        # Any finite value will do.
        if found := backtrack(moved, lambda at: abs(at[1]), np.inf, shorten=0.25, tries=30):
            self._centre, self._level, self._slope = found.trial
        if not self._is_square:
            curvature = function.curvature(self._centre)
            # Twice the diagonal is above a coupled curvature. A bend that vanishes, as past
            # Huber's corner, is remembered for a while, or the steps would cycle.
            bends = curvature.diagonal(len(move)) * (1 + isinstance(curvature, Coupled))
            self._bends = np.maximum(bends, 0.9 * self._bends)

    def _charge(self, slope: Floats) -> float:
        """The multiplier's step: what `sigma` does for z, seen along the slope at the answer."""
        return 1 / max(float(slope @ (slope / self.sigma)), np.finfo(float).tiny)

    def slope(self, z: Floats) -> Floats:
        level, slope = self.piece.function.evaluate(z)
        if self.limit is not None:
            charge = self._charge(self._slope)
            self.multiplier = max(self._accepted + charge * (level - self.limit), 0.0)
        return np.asarray(self.multiplier * slope)

    def bend(self, z: Floats) -> Bend:
        u, added = self.slope(z), None
        if self.limit is not None and self.multiplier:
            added = np.sqrt(self._charge(self._slope)) * u / self.multiplier
        return Bend(self.piece.function.curvature(z), self.multiplier, added=added)

    def accept(self, z: Floats) -> None:
        super().accept(z)
        self._accepted = self.multiplier
        if self.limit is not None and self.multiplier:
            self._slope = self.u / self.multiplier


KINKED: dict[type, Callable[[Piece], DualBlock]] = {
    Piecewise: EntryBlock,
    GroupNorm: GroupBlock,
    MaxAbs: MaxBlock,
    NuclearNorm: SpectralBlock,
    SemidefiniteCone: SpectralBlock,
}


def block_of(piece: Piece, theta: Floats) -> DualBlock:
    if piece.is_smooth:
        return SmoothBlock(piece, piece.argument(theta))
    return KINKED[type(piece.function)](piece)


def _root(excess: Callable[[float], tuple[float, float]], guess: float, steps: int) -> float:
    """Where a convex, falling function of a multiplier meets zero, by Newton's method.

    `excess` gives its value and its rate of fall.
    """
    for _ in range(steps):
        value, fall = excess(guess)
        guess, before = max(guess + value / fall, 0.0) if fall > 0 else 0.0, guess
        if abs(guess - before) <= 100 * EPS * guess:
            break
    return float(guess)
