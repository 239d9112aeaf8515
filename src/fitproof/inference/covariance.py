"""Covariance matrices, each held as a root B with BBᵀ the covariance.

A root keeps twice the digits of the matrix itself, which matters when predictors are far from zero.
"""

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.errors import InputError


def lengths(root: Floats) -> Floats:
    """The standard errors: the length of each row of the root."""
    return np.asarray(np.hypot.reduce(root, axis=-1, initial=0.0))


def triangle_of(columns: Floats) -> Floats:
    """The upper triangle R with RᵀR = columnsᵀ·columns."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def sandwich(bread: Floats, scores: Floats) -> Floats:
    """The root of I⁻¹ (Σ s sᵀ) I⁻¹, for I⁻¹ = bread·breadᵀ and one score s a row."""
    return bread @ triangle_of(scores @ bread).T


def heteroscedastic(kind: str, bread: Floats, scores: Floats, leverage: Floats | None) -> Floats:
    """HC0 to HC3: each squared score is multiplied by 1, n/(n - k), 1/(1 - h) or 1/(1 - h)²."""
    n, k = scores.shape
    if kind in ("HC0", "HC1"):
        return sandwich(bread, scores * np.sqrt(n / (n - k) if kind == "HC1" else 1))
    if leverage is None:
        raise InputError(f"{kind} needs leverages, which this family lacks. Use HC0 or HC1.")
    return sandwich(bread, inflated(kind, scores, leverage))


def inflated(kind: str, scores: Floats, leverage: Floats) -> Floats:
    """The scores of HC2 or HC3."""
    if leverage.max() > 1 - 1e-10:
        raise InputError(
            f"{kind} is undefined here, because the model fits a row exactly (leverage 1), as it "
            "does a level with one row. Use HC1, or merge that level with another."
        )
    return np.asarray(scores / ((1 - leverage) ** (0.5 if kind == "HC2" else 1))[:, None])


def clustered(
    bread: Floats,
    scores: Floats,
    clusters: Indices,
    small_sample: bool,
    typical: float | None = None,
) -> Floats:
    """Scores summed within each of G clusters, times G/(G - 1), and (n - 1)/(n - k) if asked."""
    (n, k), count = scores.shape, int(clusters.max()) + 1
    if count < 2:
        raise InputError("Clustered errors need at least two clusters, but there is only one.")
    sums = np.column_stack([np.bincount(clusters, column, count) for column in scores.T])
    factor = count / (count - 1) * ((n - 1) / (n - k) if small_sample else 1)
    _, sizes, directions = np.linalg.svd(sums @ bread, full_matrices=False)
    # Scores sum to zero, over all rows and within a cluster that has its own coefficient. What is
    # left in those directions is rounding, which a joint test would take for great precision.
    sizes[sizes < 1e-8 * (typical or score_size(bread, scores))] = 0
    sizes[count - 1 :] = 0
    root = bread @ (directions.T * sizes) * np.sqrt(factor)
    return np.pad(root, ((0, 0), (0, k - len(sizes))))


def score_size(bread: Floats, scores: Floats) -> float:
    """The ratio of a typical sandwich error to the bread's own."""
    return float(np.linalg.norm(scores @ bread) / np.sqrt(len(bread)))
