"""L0 where X is the identity: keep the largest entries, or find the best jumps."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.operators.sparse import Identity
from fitproof.program.nonconvex import Offer, convex_part
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.solvers.nonconvex.base import NonConvexSolver
from fitproof.solvers.nonconvex.segments import best_segments
from fitproof.solvers.nonconvex.supports import Counting


def _not_denoising(program: Program) -> str | None:
    if reason := Counting.decline(program):
        return reason
    design = program.loss.design
    if design.intercept or not (program.loss.is_quadratic and isinstance(design.matrix, Identity)):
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
        return None if _is_orthonormal(piece) else "the transform is not orthonormal"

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


def _is_orthonormal(piece: Piece) -> bool:
    T = piece.design
    if T.shape[0] != T.shape[1]:
        return False
    probe = np.random.default_rng(0).standard_normal(T.shape[1])
    return norm(T.adjoint(T.apply(probe)) - probe) <= 1e-10 * norm(probe)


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
