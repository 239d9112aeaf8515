"""Tukey's bisquare function, its scale estimate, and the search for an S-estimate's start."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, norm
from fitproof.threads import split

# The tuning constants for a breakdown point of one half, and for 95% efficiency at the normal.
BREAKDOWN, EFFICIENT = 1.54764, 4.685061

# Random starts, enough that one is free of outliers for ten or so columns; those that are refined
# to the end; the rows that rank them; and a bound on a refinement, which converges slowly but
# surely.
_SUBSETS, _FINALISTS, _SEARCH_ROWS, _STEPS = 1000, 5, 1000, 1000
# In scales. Steps this short stay in their valley, where the loss is nearly quadratic.
_NEAR = 0.03
# The projectors of the subsets that are drawn together take 16 MB.
_DRAWN_ENTRIES = 1 << 21


def weights(z: Floats, c: float) -> Floats:
    """ψ(z)/z = (1 - (z/c)²)², and zero beyond c."""
    return np.asarray(_inside(z, c) ** 2)


def rho(z: Floats, c: float) -> Floats:
    """The loss, which rises from 0 to 1 at c."""
    inside = _inside(z, c)
    return 1 - inside * inside * inside


def bend(z: Floats, c: float) -> Floats:
    """ψ'(z)."""
    return _inside(z, c) * (5 * _inside(z, c) - 4)


def rho_response(z: Floats) -> Floats:
    """z·ρ'(z) at the breakdown constant: how the loss answers to a change of scale."""
    inside = _inside(z, BREAKDOWN)
    return 6 * (1 - inside) * inside * inside


def _inside(z: Floats, c: Floats | float) -> Floats:
    """1 - (z/c)², and zero beyond c. In place, since the search spends its time here."""
    with np.errstate(over="ignore"):
        found = np.asarray(z / c)
        np.square(found, out=found)
    np.subtract(1, found, out=found)
    return np.asarray(np.maximum(found, 0, out=found))


def scale(
    residuals: Floats, width: int, accuracy: float = 1e-13, start: float | None = None
) -> Floats:
    """The s with Σ ρ(r/s) = (n - width)/2, for one vector of residuals or one a row."""
    target = (residuals.shape[-1] - width) / 2
    first = start or np.median(np.abs(residuals), axis=-1, keepdims=True) / 0.6745
    s = np.maximum(np.atleast_1d(first), 1e-300)
    for _ in range(200):
        inside = _inside(residuals, BREAKDOWN * s)
        squares = np.square(inside)
        cubes = np.einsum("...i,...i->...", squares, inside)[..., None]
        excess = residuals.shape[-1] - cubes - target
        response = 6 * (squares.sum(axis=-1, keepdims=True) - cubes)
        # Newton's step on log s, held short where the loss is flat.
        step = excess / np.maximum(response, np.abs(excess) * 2 + 1e-300)
        s = np.maximum(s * np.exp(step), 1e-300)
        if np.abs(step).max() <= accuracy:
            break
    return np.asarray(s[..., 0])


def s_estimate(Q: Floats, y: Floats) -> tuple[Floats, float]:
    """The residuals of least scale, and that scale. Q's columns are orthonormal."""
    ends: list[tuple[Floats, float]] = []
    for start in _promising_residuals(Q, y):
        ends.append(_descend(Q, start, ends))
    return min(ends, key=lambda end: end[1])


def _descend(
    Q: Floats, residuals: Floats, known: list[tuple[Floats, float]]
) -> tuple[Floats, float]:
    """Reweighted least squares, each step of which lowers the scale; near the end, Newton's steps.

    A descent that reaches one of the `known` ends stops there.
    """
    width, is_near = Q.shape[1], False
    s = float(scale(residuals, width))
    for _ in range(_STEPS):
        counts = weights(residuals / s, BREAKDOWN)
        pull, move = (counts * residuals) @ Q, None
        if is_near:
            step, failed = lapack.dposv((Q.T * bend(residuals / s, BREAKDOWN)) @ Q, pull)[1:]
            if not failed:
                move = Q @ step
                lower = float(scale(residuals - move, width, start=s))
        if move is None or not lower <= s * (1 + 8 * EPS):
            move = Q @ np.linalg.lstsq((Q.T * counts) @ Q, pull)[0]
            lower = float(scale(residuals - move, width, start=s))
        residuals, s, size = residuals - move, lower, np.abs(move).max()
        if size <= 1e-10 * s:
            break
        is_near = bool(size <= _NEAR * s)
        for end in known:
            if np.abs(residuals - end[0]).max() <= _NEAR**2 * s and s >= end[1]:
                return end
    return residuals, s


def _promising_residuals(Q: Floats, y: Floats) -> Floats:
    """The residuals of the few starts of least scale, one a row. Q's columns are orthonormal.

    Each start fits a random subset exactly, and is then improved by two reweighted steps.
    """
    (n, width), random = Q.shape, np.random.default_rng(0)
    rows = random.permutation(n)[: max(_SEARCH_ROWS, 10 * width)]
    rows = np.union1d(rows, _spanning_rows(Q, random))
    A, b = Q[rows], y[rows]
    shares = split(_SUBSETS, -(-_SUBSETS * width**2 // _DRAWN_ENTRIES))
    subsets = np.vstack([_subsets(A, share.stop - share.start, random) for share in shares])
    coef = np.linalg.solve(A[subsets], b[subsets][..., None])[..., 0]
    for _ in range(2):
        residuals = b - coef @ A.T
        counts = weights(residuals / scale(residuals, width, 0.01)[:, None], BREAKDOWN)
        grams = np.array([(A.T * each) @ A for each in counts]) + 1e-9 * A.T @ A
        coef += np.linalg.solve(grams, ((counts * residuals) @ A)[..., None])[..., 0]
    best = np.argsort(scale(b - coef @ A.T, width, 1e-6))[:_FINALISTS]
    return np.asarray(y - coef[best] @ Q.T)


def _subsets(A: Floats, count: int, random: np.random.Generator) -> Indices:
    """Many sets of rows such as `_spanning_rows` gives, drawn side by side. A's rows are few."""
    n, width = A.shape
    orders = random.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
    chosen, sizes = np.zeros((count, width), np.intp), np.zeros(count, np.intp)
    live, free = np.arange(count), np.tile(np.eye(width), (count, 1, 1))
    lengths = np.linalg.norm(A, axis=1)
    for turn in orders.T:
        rows = turn[live]
        directions = (free @ A[rows][..., None])[..., 0]
        left = np.linalg.norm(directions, axis=1)
        new = np.flatnonzero(left > 1e-6 * lengths[rows])
        unit = directions[new] / left[new, None]
        free[new] -= unit[:, :, None] * unit[:, None]
        chosen[live[new], sizes[live[new]]] = rows[new]
        sizes[live[new]] += 1
        if not (is_open := sizes[live] < width).all():
            live, free = live[is_open], free[is_open]
        if not len(live):
            break
    for each in live:  # Some direction is faint in every row.
        chosen[each] = _spanning_rows(A, random)
    return chosen


def _spanning_rows(Q: Floats, random: np.random.Generator) -> list[int]:
    """As many random rows as columns, skipping any that add nothing, as a factor's often do."""
    width = Q.shape[1]
    free, chosen = np.eye(width), list[int]()
    order = random.permutation(len(Q))
    while len(chosen) < width:
        if norm(Q[order[0]] @ free) <= 1e-6 * norm(Q[order[0]]):
            rest = np.linalg.norm(Q[order] @ free, axis=1)
            order = order[rest >= min(1e-6 * np.abs(Q).max(), rest.max())]
        direction = Q[order[0]] @ free
        free = free - np.outer(direction, direction) / (direction @ direction)
        chosen.append(int(order[0]))
        order = order[1:]
    return chosen
