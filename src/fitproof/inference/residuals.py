"""Tests on residuals, and measures of overlap between columns."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fitproof.arrays import Floats, norm
from fitproof.inference.basis import Basis
from fitproof.inference.covariance import lengths, triangle_of
from fitproof.inference.wald import joint_p

# Royston's p-value for Shapiro and Wilk's test holds up to here.
_MOST_SHAPIRO_ROWS = 5000


class Check(NamedTuple):
    """A test of one assumption. A small p-value speaks against the assumption."""

    name: str
    statistic: float
    p_value: float


def normality(residuals: Floats) -> Check:
    """Shapiro and Wilk's test, or Jarque and Bera's beyond the 5,000 rows that it holds for."""
    z = (residuals - residuals.mean()) / residuals.std()
    if len(z) <= _MOST_SHAPIRO_ROWS:
        from scipy.stats import shapiro

        return Check("Shapiro-Wilk W", *map(float, shapiro(z)))
    squares = z * z
    skew, excess = squares @ z / len(z), squares @ squares / len(z) - 3
    statistic = float(len(z) * (skew**2 / 6 + excess**2 / 24))
    return Check("Jarque-Bera χ²", statistic, joint_p(statistic, 2, None))


def breusch_pagan(residuals: Floats, basis: Basis) -> Check:
    """Koenker's form: n·R² of the squared residuals on a basis that holds the constant."""
    squares = (residuals / np.abs(residuals).max()) ** 2
    squares -= squares.mean()
    varies = np.abs(squares).max() > 1e-10
    statistic = (
        len(squares) * (norm(basis.project(squares)) / norm(squares)) ** 2 if varies else 0.0
    )
    return Check("Breusch-Pagan χ²", statistic, joint_p(statistic, basis.width - 1, None))


def durbin_watson(residuals: Floats, basis: Basis) -> Check:
    """Σ(eᵢ - eᵢ₋₁)² / Σeᵢ², tested on both sides by the normal law of its exact mean and variance.

    `basis` is an orthonormal basis of the design.
    """
    statistic = (norm(np.diff(residuals)) / norm(residuals)) ** 2
    n, k, steps = len(residuals), basis.width, [part[1:] - part[:-1] for part in basis.parts]
    twice = sum(_squares(s[1:] - s[:-1]) + _squares(s[:1]) + _squares(s[-1:]) for s in steps)
    mean = (2 * (n - 1) - sum(map(_squares, steps))) / (n - k)
    square = (6 * n - 8 - 2 * twice + sum(_squares(a.T @ b) for a in steps for b in steps)) / (
        n - k
    )
    variance = 2 * (square - mean**2) / (n - k + 2)
    z = abs(statistic - mean) / math.sqrt(variance) if variance > 0 else math.nan
    return Check("Durbin-Watson", statistic, float(2 * special.ndtr(-z)))


def _squares(matrix: Any) -> float:
    """The sum of the squared entries, of a dense or a sparse matrix."""
    return norm(matrix.ravel("K") if isinstance(matrix, np.ndarray) else matrix.data) ** 2


def inflation(root: Floats, groups: list[list[int]]) -> list[float]:
    """Each group's generalised VIF, det(C[g, g])·det(C⁻¹[g, g]), for the covariance C of a root."""
    triangle = triangle_of((root / lengths(root)[:, None]).T)
    roots = (triangle, np.asarray(np.linalg.inv(triangle).T, float))

    def log_volume(columns: Floats) -> float:
        return float(np.log(np.abs(triangle_of(columns).diagonal())).sum())

    return [float(np.exp(2 * sum(log_volume(each[:, g]) for each in roots))) for g in groups]
