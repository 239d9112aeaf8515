"""L0 where X is the identity: keep the largest entries, or find the best jumps."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.matrix import is_orthonormal
from fitproof.program.nonconvex import Offer, convex_part
from fitproof.program.point import Dual, Point
from fitproof.program.program import Program
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.nonconvex.supports import Counting
from fitproof.solvers.solver import is_denoising

# What is kept for each candidate, a last segment that may yet prove best: its layer and first
# index; the weight and mean of its values; the whole cost; and the levels at which it can win.
_LAYER, _FIRST, _WEIGHT, _MEAN, _COST, _LOW, _HIGH = range(7)


def _not_denoising(program: Program) -> str | None:
    if reason := Counting.decline(program):
        return reason
    if not is_denoising(program.loss):
        return "the loss is not SquaredError(None, y)"
    return next((f"it does not handle {p.label}" for p in convex_part(program).pieces), None)


def _completed_square(program: Program) -> tuple[Floats, Floats, float]:
    """Weights, targets and a constant: loss + ridge = ½ Σ weight·(θ - target)² + constant."""
    loss, ridge = program.loss, program.penalty.l2
    assert loss.offset is not None
    own = loss.function.plain_curvature().diagonal(loss.size)
    share = own / (own + ridge)
    return own + ridge, -loss.offset * share, float((share * ridge) @ loss.offset**2) / 2


def _with_dual(program: Program, u: Floats) -> list[Dual]:
    return [Dual(u), *[Dual()] * (len(program.pieces) - 1)]


class HardThreshold(NonConvexSolver):
    """Exact, for the coefficients themselves or an orthonormal transform of them."""

    name = "hard_threshold"
    description = "keeps the entries that gain most, which is exact"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := _not_denoising(program):
            return reason
        piece, h = Counting.of(program).piece, program.penalty
        if piece.diagonal is not None:
            return None if piece.diagonal.all() else "some coefficients are not counted"
        if h.has_l1 or h.has_bounds or np.ptp(_completed_square(program)[0]):
            return "it does not handle weights, L1 or bounds beside a transform"
        # `run` corrects θ once, which squares an error of this size.
        is_basis = is_orthonormal(piece.design.matrix, 1e-10)
        return None if is_basis else "the transform is not orthonormal"

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        counting, h = Counting.of(program), program.penalty
        weights, target, constant = _completed_square(program)
        T = counting.piece.design if counting.piece.diagonal is None else None
        target = target if T is None else T.apply(target)
        z = h.project(target - np.clip(target, -h.l1 / weights, h.l1 / weights))
        forced = (h.lower > 0) | (h.upper < 0)
        if forced.sum() > counting.most:
            raise self.infeasible()
        gains = np.where(forced, np.inf, weights * z * (target - z / 2) - h.l1 * np.abs(z))
        z[np.argsort(-gains, kind="stable")[counting.most :]] = 0
        z[gains <= counting.price] = 0
        least = float(weights @ (z - target) ** 2 / 2 + h.l1 @ np.abs(z)) + constant
        theta = z if T is None else T.adjoint(z)
        if T is not None:  # A wavelet's filters are orthonormal to only twelve digits.
            theta += T.adjoint(z - T.apply(theta))
        duals = _with_dual(program, weights * (target - z))
        yield Offer(self.loss, theta, duals, least + counting.price * int(np.count_nonzero(z)))


class Segmentation(NonConvexSolver):
    """Exact, for a piecewise constant signal with a price or a limit on its jumps."""

    name = "segmentation"
    description = "dynamic programming over the places of the jumps, which is exact"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := _not_denoising(program):
            return reason
        if not Counting.of(program).piece.is_first_difference:
            return "the transform is not Difference(1) on a vector"
        h = program.penalty
        return "it does not handle L1 or bounds" if h.has_l1 or h.has_bounds else None

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        counting = Counting.of(program)
        weights, target, constant = _completed_square(program)
        level = np.median(target)
        centred, is_late = target - level, self.context.is_late
        starts, least = best_segments(centred, weights, counting.price, None, is_late)
        if len(starts) > counting.most + 1:
            starts, least = best_segments(centred, weights, counting.price, counting.most, is_late)
        sizes = np.diff(starts, append=len(target))
        firsts = np.repeat(target[starts], sizes)
        means = np.add.reduceat(weights * (target - firsts), starts)
        theta = firsts + np.repeat(means / np.add.reduceat(weights, starts), sizes)
        duals = _with_dual(program, np.cumsum(weights * (theta - target))[:-1])
        yield Offer(self.loss, theta, duals, least + constant)


def best_segments(
    y: Floats, weights: Floats, price: float, most: int | None, is_late: Callable[[], bool]
) -> tuple[Indices, float]:
    """Where segments start for the least ½ Σ weight·(y - level)² + price·jumps, and that value.

    With a limit, layer j holds the fits of j jumps. Without, one layer holds them all. If time runs
    out, the last segment takes the rest, and the value is -inf.
    """
    if most is None and price == 0:
        return np.flatnonzero(np.diff(y, prepend=np.nan) != 0), 0.0
    layers = np.arange(1 if most is None else most + 1)
    fresh = np.zeros((7, len(layers)))
    fresh[_LAYER], fresh[_LOW], fresh[_HIGH] = layers, -np.inf, np.inf
    alive, firsts = fresh[:, :1].copy(), []
    for t, (value, weight) in enumerate(zip(y.tolist(), weights.tolist(), strict=True)):
        layer, first, total, mean, cost, low, high = alive
        miss = value - mean
        total += weight
        mean += miss * (weight / total)
        cost += weight / 2 * miss * (value - mean)
        at, least = layer.astype(np.intp), np.full(len(layers), np.inf)
        np.minimum.at(least, at, cost)
        wins = cost == least[at]
        firsts.append(np.zeros(len(layers), np.int32))
        firsts[-1][at[wins]] = first[wins]
        if t % 256 == 255 and is_late():
            break
        fresh[_FIRST] = t + 1
        fresh[_COST] = price + (least if most is None else np.append(np.inf, least[:-1]))
        # A segment that starts here beats an older one at every level beyond this radius.
        radius = np.sqrt(2 * (fresh[_COST][at] - cost) / total)
        np.maximum(low, mean - radius, out=low)
        np.minimum(high, mean + radius, out=high)
        alive = np.concatenate([alive[:, low < high], fresh[:, fresh[_COST] < np.inf]], axis=1)
    starts, jumps = [len(firsts)], int(np.argmin(least))
    while starts[-1]:
        starts.append(int(firsts[starts[-1] - 1][jumps]))
        jumps = max(jumps - 1, 0)
    return np.array(starts[:0:-1]), float(least.min()) if len(firsts) == len(y) else -math.inf
