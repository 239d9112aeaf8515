"""Branch and bound over sets of coefficients, within a budget that does not depend on the clock."""

import heapq
import itertools
import math

import numpy as np
from scipy.linalg import solve_triangular

from fitproof.arrays import EPS, Floats, Mask
from fitproof.program.least_squares import LeastSquares, is_square
from fitproof.solvers.nonconvex.supports import Counting, SubsetFit, Supports
from fitproof.solvers.nonconvex.swaps import importance

# The kernel holds a set as the bits of one 64-bit integer.
MOST_COUNTED = 60
# Columns that are not counted are made dense, and are in every fit.
_MOST_FREE = 200
# The budget trades time against how many searches end in a proof. Between calls, the clock is read.
_SQUARE_NODES, _NODES_AT_A_TIME = 2_000_000, 20_000
# A fit is a whole convex solve, so fewer are allowed on more data.
_FITS, _FITTED_ENTRIES = 500, 50_000_000


def branch(
    supports: Supports, counting: Counting, best: SubsetFit, tol: float
) -> tuple[SubsetFit, float]:
    """The best fit found, and a value that no fit is below."""
    counted, floor = supports.counted, -math.inf
    if counted.sum() > MOST_COUNTED or (~counted).sum() > _MOST_FREE:
        return best, floor
    if (triangle := _triangle(supports)) is not None:
        best, floor = _of_squares(supports, counting, best, *triangle)
        h = supports.program.penalty
        if not h.has_bounds or floor >= (1 - tol) * counting.cost(best):
            return best, floor
    best, lower = _of_any(supports, counting, best, tol)
    return best, max(floor, lower)


def _triangle(supports: Supports) -> tuple[Floats, float] | None:
    """R of [counted columns, target] after the others, for a well-conditioned sum of squares.

    Also gives the error in a residual's length.
    """
    program, h, loss = supports.program, supports.program.penalty, supports.program.loss
    are_squares = all(is_square(p.function) and p.limit is None for p in program.pieces)
    if not (isinstance(loss, LeastSquares) and are_squares) or h.has_l1:
        return None
    losses = [(1.0, loss)]
    for piece in program.pieces:
        offset = piece.argument(np.zeros(loss.size))
        losses.append((piece.weight, LeastSquares.of(piece.design, offset, piece.function.weights)))
    blocks = [np.eye(loss.size, loss.size + 1) * np.sqrt(h.l2)[:, None], np.zeros(loss.size + 1)]
    for weight, each in losses:
        rows = np.column_stack([each.design.dense(), each.offset])
        scale = np.sqrt(weight * each.function.plain_curvature().diagonal(len(rows)))
        blocks.append(scale[:, None] * rows)
    order = np.append(np.argsort(supports.counted, kind="stable"), loss.size)
    R = np.asarray(np.linalg.qr(np.vstack(blocks)[:, order], mode="r"))
    norms = np.linalg.norm(R, axis=0)
    if not (norms[:-1].all() and (condition := np.linalg.cond(R[:-1, :-1] / norms[:-1])) < 1e7):
        return None
    free = int((~supports.counted).sum())
    return R[free:, free:], float(EPS * (condition + loss.size) * norms[-1])


def _of_squares(
    supports: Supports, counting: Counting, best: SubsetFit, R: Floats, error: float
) -> tuple[SubsetFit, float]:
    """Search by the compiled kernel, which ignores bounds."""
    from fitproof.kernels import subsets

    p, cost = len(R) - 1, counting.cost(best)
    inverse = solve_triangular(R[:p, :p], np.eye(p))
    rows, rss = np.zeros((p + 2, p + 1, p)), np.full(p + 2, R[p, p] ** 2)
    rows[0] = np.vstack([inverse / np.linalg.norm(inverse, axis=1)[:, None], R[:p, p]])
    nodes, order = np.zeros((p + 2, 5), np.int64), np.zeros((p + 2, p), np.int64)
    nodes[0, [subsets.KEPT, subsets.OPEN]] = 2**p - 1
    nodes[0, [subsets.SIZE, subsets.FREE]] = p
    order[0] = np.argsort(np.abs(rows[0, :p] @ rows[0, p]))
    # The sum of squares that a set of each size must beat.
    sizes, bits = np.arange(p + 1), 1 << np.arange(p, dtype=np.int64)
    bars = np.where(sizes <= counting.most, 2 * (cost - counting.price * sizes), -np.inf)
    winners = np.full(p + 1, -1, np.int64)
    if rss[0] < bars[p]:
        bars[p], winners[p] = rss[0], 2**p - 1
    room, depth = (np.zeros((p + 2, p + 1)), np.zeros(p, np.int64)), 0
    for _ in range(_SQUARE_NODES // _NODES_AT_A_TIME):
        if depth < 0 or supports.context.is_late():
            break
        state = rows, rss, nodes, order, bits, bits, bars, winners, *room
        depth = subsets.explore(*state, depth, _NODES_AT_A_TIME)
    costs = (bars / 2 + counting.price * sizes)[: counting.most + 1]
    size, kept = int(np.argmin(costs)), supports.counted.copy()
    if winners[size] >= 0:
        kept[supports.counted] = winners[size] & bits != 0
        best = min(best, supports.fit(kept, best.theta), key=counting.cost)
    if depth >= 0:
        return best, rss[0] / 2 - error * abs(R[p, p])
    return best, max(costs[size] - error * math.sqrt(abs(bars[size])), 0.0)


def _of_any(
    supports: Supports, counting: Counting, best: SubsetFit, tol: float
) -> tuple[SubsetFit, float]:
    """Best bound first. A node's bound is its convex fit's, plus the price of what it must use."""
    entries = sum(matrix.stored for matrix in supports.program.matrices)
    budget = len(supports.fits) + min(_FITS, _FITTED_ENTRIES // max(entries, 1))
    waiting: list[tuple[float, int, Mask, Mask, SubsetFit]] = []
    order, settled = itertools.count(), math.inf

    def visit(kept: Mask, chosen: Mask, start: Floats) -> None:
        nonlocal best, settled
        size = np.count_nonzero(chosen)
        if size > counting.most:
            return
        kept = chosen if size == counting.most else kept
        fit = supports.fit(kept, start)
        best, lower = min(best, fit, key=counting.cost), fit.lower + counting.price * size
        if (kept == chosen).all() or lower == math.inf:
            settled = min(settled, lower)
        else:
            heapq.heappush(waiting, (lower, next(order), kept, chosen, fit))

    visit(supports.counted, supports.forced, best.theta)
    while waiting and len(supports.fits) < budget and not supports.context.is_late():
        cost = counting.cost(best)
        if cost == -math.inf or waiting[0][0] >= cost - tol / 2 * abs(cost):
            break
        _, _, kept, chosen, fit = heapq.heappop(waiting)
        sizes = np.where(kept & ~chosen, importance(supports, fit), -1)
        largest = np.arange(len(kept)) == np.argmax(sizes)
        visit(kept & ~largest, chosen, fit.theta)
        visit(kept, chosen | largest, fit.theta)
    return best, min(settled, waiting[0][0] if waiting else math.inf)
