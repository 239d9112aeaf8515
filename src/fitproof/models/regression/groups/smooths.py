"""A smooth's degrees of freedom and its test, and whether its basis is large enough."""

import numpy as np
import pandas as pd
from scipy import special

from fitproof.arrays import Floats, Indices
from fitproof.inference.wald import joint_p
from fitproof.models.regression.groups.record import Smooth

# A pattern in the residuals asks for more knots if it is this clear, and this share of their
# variance.
_CLEAR, _MATERIAL = 1e-3, 0.02
_BINS_A_KNOT, _ROWS_A_BIN = 4, 4
_GLANCE = 2000


def tested(
    name: str,
    places: Indices,
    values: Floats,
    root: Floats,
    gram: Floats,
    kept: Floats,
    df: float | None,
) -> Smooth:
    """Wood's (2013) test, on the best determined directions of the curve itself.

    Parameters
    ----------
    values, root, gram
        The coefficients, a root of their covariance, and their columns' Gram matrix.
    kept
        I - H⁻¹ for the ridged ones: how much of each the fit keeps.
    """
    linear = len(places) - len(kept)
    edf, wider = linear + np.trace(kept), linear + 2 * np.trace(kept) - np.vdot(kept, kept.T)
    scale = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    sizes, directions = np.linalg.eigh(gram / scale / scale[:, None])
    curve = (directions * np.sqrt(np.maximum(sizes, 0))).T * scale
    axes, errors, _ = np.linalg.svd(curve @ root, full_matrices=False)
    # The last direction counts by the fraction of it that the degrees of freedom reach.
    shares = np.clip(max(wider, 1.0) - np.arange(len(errors)), 0, 1) * (errors > 1e-10 * errors[0])
    squares = np.square(axes.T @ (curve @ values) / np.where(shares > 0, errors, np.inf))
    statistic, rank = float(shares @ squares), float(shares.sum())
    unit = float(shares @ shares) / (rank or 1)
    p = joint_p(statistic / unit, rank / unit, df) if rank else np.nan  # type: ignore[arg-type]
    return Smooth(name, places, float(edf), rank, statistic / (1 if df is None else rank or 1), p)


def is_too_stiff(x: Floats, residuals: Floats, knots: int, edf: float) -> bool:
    """Whether Pearson's residuals still differ between narrow bins of x."""
    # Values that repeat are hashed sooner than they are sorted.
    repeats = 2 * len(pd.unique(x[:_GLANCE])) < _GLANCE
    values, ranks = pd.factorize(x, True)[::-1] if repeats else np.unique(x, return_inverse=True)
    count = len(values)
    bins = min(_BINS_A_KNOT * knots, len(x) // _ROWS_A_BIN, count)
    if count <= knots or bins <= edf + 2:
        return False
    codes, residuals = (np.arange(count) * bins // count).take(ranks), residuals - residuals.mean()
    between = float((np.bincount(codes, residuals) ** 2 / np.bincount(codes)).sum())
    total, df = float(residuals @ residuals), bins - 1 - edf
    if not (within := (total - between) / (len(x) - bins)) > 1e-20 * total:
        return False
    is_clear = special.fdtrc(df, len(x) - bins, between / df / within) < _CLEAR
    return bool(is_clear and between - df * within > _MATERIAL * total)
