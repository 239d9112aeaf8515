"""A smooth loss under a limit or a price on a matrix's rank."""

import math
from collections.abc import Iterator

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.functions.spectral import MatrixRank, SemidefiniteCone
from fitproof.operators.replicated import Replicated
from fitproof.operators.sparse import Identity
from fitproof.program.nonconvex import Offer, convex_part, nonconvex_pieces
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.smooth_part import is_smooth_cost, smooth_part
from fitproof.solvers.nonconvex.base import NonConvexSolver, not_only
from fitproof.solvers.steps.line_search import backtrack

# Only ends a descent that creeps for ever. The judge then says how far it got.
_MOST_STEPS = 20_000
# The metric knows the columns' lengths but not the loss's curvature, which can be far from one.
_TRIES = 200


class LowRank(NonConvexSolver):
    """Exact for plain squares, by Eckart and Young. Otherwise accelerated projected gradients."""

    name = "low_rank"
    description = "keeps the leading singular values: exact for squares, and otherwise by steps"

    @classmethod
    def decline(cls, program: Program) -> str | None:
        if reason := not_only(program, MatrixRank, "Rank"):
            return reason
        if len(nonconvex_pieces(program)) > 1 or not isinstance(
            nonconvex_pieces(program)[0].transform, Identity
        ):
            return "it takes one Rank, of the matrix itself"
        for piece in convex_part(program).pieces:
            if not (is_smooth_cost(piece) or isinstance(piece.function, SemidefiniteCone)):
                return f"it does not handle {piece.label}; relax() puts Nuclear in Rank's place"
        return (
            "it handles neither L1 nor bounds"
            if program.penalty.has_l1 or program.penalty.has_bounds
            else None
        )

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        piece = nonconvex_pieces(program)[0]
        most = (
            min(piece.function.shape)
            if piece.limit is None
            else min(int(piece.limit), *piece.function.shape)
        )
        price = piece.weight if piece.limit is None else 0.0
        if (exact := _exact(program, most, price)) is not None:
            yield Offer(self.loss, exact, floor=program.objective(self.loss.at(exact)))
            return
        # The rank grows by one at a time, so that each fit starts from the one before.
        theta, best, least, misses = start.theta, start.theta, math.inf, 0
        is_given = start.theta[-piece.design.shape[0] :].any() and not price
        for rank in range(most if is_given else 0, most + 1):
            theta, value = self._descend(
                program, theta, rank, tol if price or rank == most else 1e-3
            )
            misses = 0 if value + price * rank < least or not price else misses + 1
            if not misses:
                best, least = theta, value + price * rank
            if misses == 2 or (
                price and program.loss.function.is_bounded and price * (rank + 1) >= least >= 0
            ):
                break
        yield Offer(self.loss, best)

    def _descend(
        self, program: Program, theta: Floats, rank: int, tol: float
    ) -> tuple[Floats, float]:
        count = nonconvex_pieces(program)[0].design.shape[0]
        # The matrix shares one step, and each intercept has its own.
        metric = np.maximum(program.loss.norms**2 + program.penalty.l2, 0)
        metric[-count:] = metric[-count:].max()
        metric[metric == 0] = 1
        theta = ahead = _truncated(program, theta, rank)
        value, stiffness, age = smooth_part(program, theta)[0], 1.0, 0
        for _ in range(_MOST_STEPS):
            # Each search starts a little bolder than the last one ended.
            if (taken := _projected_step(program, ahead, rank, metric, 0.8 * stiffness)) is None:
                break
            moved, found, stiffness = taken
            step = moved - ahead
            age = (
                0
                if found > value + 64 * EPS * abs(value) or (metric * step) @ (moved - theta) < 0
                else age + 1
            )
            theta, ahead, value = moved, moved + age / (age + 3) * (moved - theta), found
            self.context.record(value)
            if not norm(step) > max(tol / 1000, 8 * EPS) * norm(theta) or self.context.is_late():
                break
        return theta, value


def _projected_step(
    program: Program, theta: Floats, rank: int, metric: Floats, stiffness: float
) -> tuple[Floats, float, float] | None:
    """The new θ, its value, and a stiffness that is above the curvature which the step meets."""
    level, slope = smooth_part(program, theta)

    def trial_at(length: float) -> tuple[Floats, float, float]:
        moved = _truncated(program, theta - slope / (stiffness / length * metric), rank)
        step, (value, after) = moved - theta, smooth_part(program, moved)
        excess = (after - slope) @ step - stiffness / length * (metric @ step**2)
        return moved, value, float(excess) if np.isfinite(value + level) else math.nan

    found = backtrack(trial_at, lambda trial: trial[2], 0.0, allowance=0.0, tries=_TRIES)
    return None if found is None else (*found.trial[:2], stiffness / found.length)


def _truncated(program: Program, theta: Floats, rank: int) -> Floats:
    """The nearest θ whose matrix has this rank, and is semidefinite if it must be."""
    shape, result = nonconvex_pieces(program)[0].function.shape, np.nan_to_num(theta)
    W = result[-math.prod(shape) :].reshape(shape)
    if any(isinstance(piece.function, SemidefiniteCone) for piece in program.pieces):
        values, vectors = np.linalg.eigh((W + W.T) / 2)
        root = (vectors * np.sqrt(np.maximum(values, 0)))[:, len(W) - rank :]
        W[:] = root @ root.T
    else:
        left, sizes, right = np.linalg.svd(W, full_matrices=False)
        W[:] = (left[:, :rank] * sizes[:rank]) @ right[:rank]
    return result


def _exact(program: Program, most: int, price: float) -> Floats | None:
    """½‖XW - Y‖², with any even ridge: truncate the fitted values. X may be the identity."""
    loss, ridge, shape = (
        program.loss,
        program.penalty.l2,
        nonconvex_pieces(program)[0].function.shape,
    )
    matrix, is_plain = (
        loss.design.matrix,
        program.has_loss and loss.is_quadratic and not loss.design.intercept,
    )
    if (
        not is_plain
        or len(program.pieces) > 1
        or np.ptp(ridge)
        or loss.function.weights is not None
    ):
        return None
    assert loss.offset is not None
    if isinstance(matrix, Identity):
        fitted, lift = -loss.offset.reshape(shape) / np.sqrt(1 + ridge[0]), None
    elif (
        isinstance(matrix, Replicated)
        and (matrix.base.shape[1], matrix.count) == shape
        and matrix.base.is_factorable
    ):
        left, sizes, right = np.linalg.svd(matrix.base.dense(), full_matrices=False)
        roots = np.where(
            sizes > max(matrix.base.shape) * EPS * sizes[0],
            np.hypot(sizes, np.sqrt(ridge[0])),
            np.inf,
        )
        fitted, lift = (
            (left * (sizes / roots)).T @ -loss.offset.reshape(shape[1], -1).T,
            right.T / roots,
        )
    else:
        return None
    left, sizes, right = np.linalg.svd(fitted, full_matrices=False)
    rank = min(most, int((sizes**2 / 2 > price).sum()))
    factor = left[:, :rank] * sizes[:rank]
    return np.ravel(
        (factor / np.sqrt(1 + ridge[0]) if lift is None else lift @ factor) @ right[:rank]
    )
