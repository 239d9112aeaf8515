"""From an interior point to the exact answer: rows off the knots are held at zero."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask
from fitproof.solvers.interior.piecewise.central_path import Interior
from fitproof.solvers.transformed.systems import SplitRows
from fitproof.threads import checkpoint

# An exchange costs a factorisation, and they can cycle. Each refinement is only a solve, and makes
# up for rows that are stiff but not rigid.
_EXCHANGES, _REFINEMENTS = 12, 5


def finish_on_knots(problem: SplitRows, near: Interior) -> tuple[Floats, Floats, Mask] | None:
    """θ, the duals and the rows at their kinks; None if exchanging rows does not settle."""
    m, function = problem.count, problem.function
    above = near.u - function.low > function.high - near.u
    kinks = near.kinks | np.isinf(np.where(above, function.high, function.low))
    slack = 1e-11 * np.maximum(np.abs(near.u), function.steepness(m))
    noise = problem.noise(near.theta)
    for _ in range(_EXCHANGES):
        checkpoint()
        u = np.where(kinks, near.u, np.where(above, function.high, function.low))
        theta, z, u = _solve_held(problem, near, kinks, u)
        excess = np.maximum(np.abs(function.project_dual(u) - u) - slack, 0)
        crossed = ~kinks & (np.where(above, z, -z) < -noise)
        if not np.isfinite(theta).all():
            break
        if not (excess.any() or crossed.any()):
            return theta, u, kinks | (np.abs(z) <= noise)
        above = np.where(excess > 0, u > function.high, above)
        kinks ^= crossed | problem.to_release(excess)
    return None


def _solve_held(
    problem: SplitRows, near: Interior, kinks: Mask, u: Floats
) -> tuple[Floats, Floats, Floats]:
    """θ, z and u with the rows at kinks made rigid and the others slack, by refinement."""
    own, m = near.stiffness, problem.count
    firm = np.median(own[kinks]) if kinks.any() else own.max()
    solve = problem.newton(
        np.where(kinks, 1e12 * np.maximum(own, firm), 1e-9 * np.minimum(own, firm))
    )
    theta, z = near.theta, near.z
    for _ in range(_REFINEMENTS):
        step, move, du = solve(theta, z, u, z[:m] * kinks)
        theta, z, u = theta + step, z + move, u + du * kinks
    return theta, z[:m], u


def snap(theta: Floats, rows: Any, offset: Floats) -> Floats:
    """Meet exactly those rows·θ + offset = 0 that fix one coefficient or equate two."""
    from scipy.sparse.csgraph import connected_components

    rows.eliminate_zeros()
    counts = np.diff(rows.indptr)
    pairs = rows[(counts == 2) & (rows.sum(axis=1) == 0) & (offset == 0)].indices
    graph = sparse.coo_array(
        (np.ones(len(pairs) // 2), (pairs[::2], pairs[1::2])), (len(theta),) * 2
    )
    labels = connected_components(graph, directed=False)[1]
    levels = theta[np.unique(labels, return_index=True)[1]]
    single = rows[counts == 1]
    levels[labels[single.indices]] = -offset[counts == 1] / single.data
    return np.asarray(levels[labels])


def on_grid(theta: Floats, order: int, kinks: Mask) -> Floats:
    """A neighbour of θ whose differences are exactly zero off the knots, if one is very near.

    Sums of multiples of one power of two are exact. Each knot's jump is rounded to such a multiple.
    """
    size = np.abs(theta).max()
    grid = np.spacing(2 * size)
    lower = np.diff(theta, order - 1)
    starts = np.flatnonzero(np.append(True, ~kinks))
    lengths = np.diff(starts, append=len(lower))
    rebuilt = np.repeat(np.round(np.add.reduceat(lower, starts) / lengths / grid), lengths) * grid
    for k in range(order - 2, -1, -1):
        rebuilt = np.append(0, np.cumsum(rebuilt))
        rebuilt += np.round((np.diff(theta, k) - rebuilt).mean() / grid) * grid
    return (
        rebuilt
        if np.abs(rebuilt - theta).max() <= 1e-10 * np.ptp(theta) + 16 * EPS * size
        else theta
    )
