"""Tests and intervals from an estimate and its standard error.

`df` is the degrees of freedom of Student's t. None stands for the normal distribution.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse, special

from fitproof.arrays import Floats, Indices, norm
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, lengths, triangle_of
from fitproof.operators.hessian import conjugate_gradients
from fitproof.operators.levels import LevelRoots, inverse_lower, orthonormal_rows, solve_lower

# The level at which reports call a result clear.
SIGNIFICANT = 0.05
# Enough for all but a few more clusters than levels, where no test could be borne.
_MOST_STEPS = 5000


def ratio(estimate: Floats, std_error: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return estimate / std_error


def two_sided_p(statistic: Floats, df: Floats | float | None) -> Floats:
    tail = special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic))
    return np.asarray(2 * tail)


def critical_value(level: float, df: float | None) -> float:
    """How many standard errors a two-sided interval reaches on each side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(
            say(
                f"level must be between 0 and 1, such as 0.95, not {level!r}.",
                f"level 必须在 0 到 1 之间（如 0.95），不能是 {level!r}。",
            )
        )
    upper = (1 + level) / 2
    return float(special.ndtri(upper) if df is None else special.stdtrit(df, upper))


def joint_p(chi_squared: float, count: int, df: float | None) -> float:
    """The p-value of `count` restrictions: by χ², or with `df` by F = χ²/count."""
    chi_squared = max(chi_squared, 0.0)
    if df is None:
        return float(special.chdtrc(count, chi_squared))
    return float(special.fdtrc(count, df, chi_squared / count))


def joint_chi_squared(estimate: Floats, root: Floats, given: int = 0) -> float:
    """bᵀV⁻¹b for V = root·rootᵀ, less the same for the first `given` entries alone.

    NaN where V is singular, as with too few clusters.
    """
    scale = lengths(root)
    if not (scale > 0).all() or root.shape[1] < len(root):
        return np.nan
    triangle = triangle_of((root / scale[:, None]).T)
    if np.abs(triangle.diagonal()).min() < 1e-12:
        return np.nan
    whitened = np.linalg.solve(triangle.T, estimate / scale)[given:]
    return float(whitened @ whitened)


def split_chi_squared(estimate: Floats, root: Root, places: Indices, free: Floats) -> float:
    """bᵀV⁻¹b for some parameters, at its least over any move of b along the columns of `free`.

    Some of them are levels. NaN where V is singular.
    """
    assert root.own is not None
    own, width = root.own.rows(places), root.shared.shape[1]
    if own.is_unknown:
        return np.nan
    rows = np.column_stack([root.shared[places], free, estimate[places]])
    if root.ties is not None:
        return _tied_chi_squared(rows, width, own, root.ties.matrix[places], root.ties.less[places])
    # It is the least of ‖z‖² + ‖own⁻¹(b - shared·z)‖², and so a narrow least-squares problem.
    levels = solve_lower(orthonormal_rows(own.blocks)[0], own.gathered(rows))
    # A row with no error of its own must hold exactly, which a weight this great makes it do.
    others = rows[~own.is_level]
    others /= 1e-8 * lengths(others[:, :width])[:, None]
    both = np.vstack([others, levels.reshape(-1, rows.shape[1]), np.eye(width, rows.shape[1])])
    return float(triangle_of(both)[-1, -1] ** 2) if len(both) >= both.shape[1] else 0.0


def _tied_chi_squared(rows: Floats, width: int, own: LevelRoots, E: Any, less: Floats) -> float:
    """`rows` is [shared, free, b], and V = shared·sharedᵀ + EEᵀ - less·lessᵀ.

    The other parameters are taken as given, which is exact. What is left of V is near to its
    diagonal blocks in all but a few directions, so conjugate gradients soon solve it.
    """
    others = rows[~own.is_level]
    scale = lengths(others[:, :width])
    if len(others) > width or not (scale > 0).all() or np.isnan(less).any():
        return np.nan
    others /= scale[:, None]
    basis, triangle = np.linalg.qr(others[:, :width].T, "complete")
    if np.abs(triangle.diagonal()).min(initial=1) < 1e-12:
        return np.nan
    known = np.linalg.solve(triangle[: len(others)].T, others[:, width:])
    given, shared = np.split(rows[:, :width] @ basis, [len(others)], axis=1)
    sides = rows[:, width:] - given @ known
    blocks = orthonormal_rows(np.concatenate([own.blocks, own.gathered(shared)], axis=2))[0]
    at = np.maximum(own.places, 0)[:, None], np.arange(own.places.size).reshape(-1, own.depth, 1)
    columns, lines = (np.broadcast_to(each, blocks.shape).ravel() for each in at)
    whiten = sparse.csr_array(
        (inverse_lower(blocks).ravel(), (lines, columns)), (own.places.size, own.size)
    )
    shared, less, sides, E = (whiten @ each for each in (shared, less, sides, E))

    def times(d: Floats) -> Floats:
        return np.asarray(shared @ (d @ shared) + E @ (E.T @ d) - less @ (d @ less))

    ones, solved = np.ones(len(sides)), []
    for side in sides.T:
        found = conjugate_gradients(
            times, side, ones, 1e-9 * norm(side) / ones.sum() ** 0.5 * ones, _MOST_STEPS
        )
        if not found.solved:
            return np.nan
        solved.append(found.direction)
    products = known.T @ known + np.array(solved) @ sides
    return float(
        products[-1, -1]
        - products[-1, :-1] @ np.linalg.solve(products[:-1, :-1], products[:-1, -1])
    )
