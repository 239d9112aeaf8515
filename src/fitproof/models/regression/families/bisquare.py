"""Tukey's bisquare function, its scale estimate, and the search for an S-estimate's start."""

import numpy as np

from fitproof.arrays import Floats, norm

# The tuning constants for a breakdown point of one half, and for 95% efficiency at the normal.
BREAKDOWN, EFFICIENT = 1.54764, 4.685061

# Random starts, enough that one is free of outliers for ten or so columns; those that are refined
# to the end; the rows that rank them; and a bound on a refinement, which converges slowly but
# surely.
_SUBSETS, _FINALISTS, _SEARCH_ROWS, _STEPS = 1000, 5, 1000, 1000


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


def _inside(z: Floats, c: float) -> Floats:
    return np.asarray(1 - np.square(np.minimum(np.abs(z / c), 1)))


def scale(
    residuals: Floats, width: int, accuracy: float = 1e-13, start: float | None = None
) -> Floats:
    """The s with Σ ρ(r/s) = (n - width)/2, for one vector of residuals or one a row."""
    target = (residuals.shape[-1] - width) / 2
    first = start or np.median(np.abs(residuals), axis=-1, keepdims=True) / 0.6745
    s = np.maximum(np.atleast_1d(first), 1e-300)
    for _ in range(200):
        z = residuals / s
        excess = rho(z, BREAKDOWN).sum(axis=-1, keepdims=True) - target
        # Newton's step on log s, held short where the loss is flat.
        step = excess / np.maximum(
            rho_response(z).sum(axis=-1, keepdims=True), np.abs(excess) * 2 + 1e-300
        )
        s = np.maximum(s * np.exp(step), 1e-300)
        if np.abs(step).max() <= accuracy:
            break
    return np.asarray(s[..., 0])


def s_estimate(Q: Floats, y: Floats) -> tuple[Floats, float]:
    """The residuals of least scale, and that scale. Q's columns are orthonormal."""
    return min((_descend(Q, start) for start in _promising_residuals(Q, y)), key=lambda end: end[1])


def _descend(Q: Floats, residuals: Floats) -> tuple[Floats, float]:
    """Reweighted least squares, each step of which lowers the scale."""
    width = Q.shape[1]
    s = float(scale(residuals, width))
    for _ in range(_STEPS):
        counts = weights(residuals / s, BREAKDOWN)
        move = Q @ np.linalg.lstsq((Q.T * counts) @ Q, (counts * residuals) @ Q)[0]
        residuals = residuals - move
        s = float(scale(residuals, width, start=s))
        if np.abs(move).max() <= 1e-10 * s:
            break
    return residuals, s


def _promising_residuals(Q: Floats, y: Floats) -> Floats:
    """The residuals of the few starts of least scale, one a row. Q's columns are orthonormal.

    Each start fits a random subset exactly, and is then improved by two reweighted steps.
    """
    (n, width), random = Q.shape, np.random.default_rng(0)
    rows = random.permutation(n)[: max(_SEARCH_ROWS, 10 * width)]
    rows = np.union1d(rows, _independent_rows(Q, random))
    A, b = Q[rows], y[rows]
    subsets = np.array([_independent_rows(A, random) for _ in range(_SUBSETS)])
    coef = np.linalg.solve(A[subsets], b[subsets][..., None])[..., 0]
    for _ in range(2):
        residuals = b - coef @ A.T
        counts = weights(residuals / scale(residuals, width, 0.01)[:, None], BREAKDOWN)
        grams = np.array([(A.T * each) @ A for each in counts]) + 1e-9 * A.T @ A
        coef += np.linalg.solve(grams, ((counts * residuals) @ A)[..., None])[..., 0]
    best = np.argsort(scale(b - coef @ A.T, width, 1e-6))[:_FINALISTS]
    return np.asarray(y - coef[best] @ Q.T)


def _independent_rows(Q: Floats, random: np.random.Generator) -> list[int]:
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
