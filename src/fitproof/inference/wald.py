"""Tests and intervals from an estimate and its standard error.

`df` is the degrees of freedom of Student's t. None stands for the normal distribution.
"""

from numbers import Real

import numpy as np
from scipy import special

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, lengths, triangle_of

# The level at which reports call a result clear.
SIGNIFICANT = 0.05


def ratio(estimate: Floats, std_error: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return estimate / std_error


def two_sided_p(statistic: Floats, df: Floats | float | None) -> Floats:
    tail = special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic))
    return np.asarray(2 * tail)


def critical_value(level: float, df: float | None) -> float:
    """How many standard errors a two-sided interval reaches on each side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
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


def split_chi_squared(estimate: Floats, root: Root, free: Floats) -> float:
    """bᵀV⁻¹b, at its least over any move of b along the columns of `free`.

    That is the least of ‖z‖² + ‖(b - shared·z)/own‖², and so a narrow least-squares problem.
    """
    assert root.own is not None
    if np.isnan(root.own).any():
        return np.nan
    # A row with no error of its own must hold exactly, which a weight this great makes it do.
    own = np.where(root.own > 0, root.own, 1e-8 * lengths(root.shared))
    rows = (np.column_stack([root.shared, free, estimate]) / own[:, None])[np.argsort(root.own > 0)]
    both = np.vstack([rows, np.eye(root.shared.shape[1], rows.shape[1])])
    return float(triangle_of(both)[-1, -1] ** 2) if len(both) >= both.shape[1] else 0.0
