"""Standard errors of a streamed regression. Robust ones take one more pass."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.inference.covariance import clustered, inflated, score_size, triangle_of
from fitproof.models.regression.families import Family
from fitproof.models.streaming.design import function_of
from fitproof.models.streaming.estimation import Estimation, Found
from fitproof.operators.blocks import Block
from fitproof.terms.streamed import predictions


def inverse_root(found: Found, intercept: bool) -> Floats:
    """B with BBᵀ the inverse Hessian over θ. Without an intercept, its first row is zero."""
    if intercept:
        return np.asarray(np.linalg.inv(found.curvature.R))
    return np.pad(np.linalg.inv(triangle_of(found.curvature.R[:, 1:])), ((1, 0), (0, 0)))


def for_user(root: Floats, shift: Floats, intercept: bool) -> Floats:
    return np.vstack([root[0] - shift @ root[1:], root[1:]])[int(not intercept) :]


@dataclass(frozen=True, eq=False)
class _Scores:
    """The triangle of the rows' scores, and their sums by cluster."""

    R: Floats
    sums: pd.DataFrame | None

    def __add__(self, other: "_Scores") -> "_Scores":
        sums = (
            None
            if self.sums is None or other.sums is None
            else self.sums.add(other.sums, fill_value=0)
        )
        return _Scores(triangle_of(np.vstack([self.R, other.R])), sums)


def _scores(
    family: Family, cov: str, theta: Floats, shift: Floats, root: Floats, block: Block
) -> Any:
    if not len(block):
        return None
    function, (Z, eta) = function_of(family, block), predictions(block, theta, shift)
    eta = eta - block.y if family.uses_t else eta
    whitened = Z @ root[1:] + root[0]
    scores = whitened * function.evaluate(eta)[1][:, None]
    if cov in ("HC2", "HC3"):
        scores = inflated(
            cov,
            scores,
            np.square(whitened).sum(axis=1) * function.curvature(eta).diagonal(len(eta)),
        )
    return _Scores(
        triangle_of(scores),
        None if block.labels is None else pd.DataFrame(scores).groupby(block.labels).sum(),
    )


def robust_root(estimation: Estimation, found: Found, cov: str) -> tuple[Floats, float, int | None]:
    """The root over θ, a typical ratio of it to the plain one, and the number of clusters."""
    root, family, n = (
        inverse_root(found, estimation.intercept),
        estimation.design.family,
        estimation.totals.rows,
    )
    size = root.shape[1]
    if n <= size:
        raise InputError(f"Robust errors need more rows than the {size} parameters.")
    scores = estimation.design.blocks(estimation.kept).sum(
        partial(_scores, family, cov, found.theta, estimation.shift, root)
    )
    typical = score_size(np.eye(size), scores.R)
    if scores.sums is None:
        return root @ scores.R.T * np.sqrt(n / (n - size) if cov == "HC1" else 1), typical, None
    sums = scores.sums.to_numpy()
    inner = clustered(np.eye(size), sums, np.arange(len(sums)), False, typical)
    return root @ inner * np.sqrt((n - 1) / (n - size) if family.uses_t else 1), typical, len(sums)
