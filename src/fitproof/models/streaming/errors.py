"""Standard errors of a streamed regression. Robust ones, and any of counts, take one more pass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.inference.covariance import inflation, triangle_of
from fitproof.inference.dispersion import Excess
from fitproof.inference.support import Moments, Probe
from fitproof.models.regression.families import Family
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.overdispersion import OVERDISPERSED, fixes_variance
from fitproof.models.regression.robust_errors import (
    Sandwich,
    probe_of,
    require_residuals,
    with_overdispersed_errors,
    with_sandwich,
)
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
    """What a pass finds of the rows' scores.

    Attributes
    ----------
    R
        Their triangle.
    units
        The rows' moments; or by cluster, the sums of the scores and of the probe's parts. For
        overdispersed errors, the information with each count's part multiplied by its mean.
    """

    R: Floats
    units: Any
    excess: Excess | None

    def __add__(self, other: "_Scores") -> "_Scores":
        by_rows = not isinstance(self.units, pd.DataFrame)
        return _Scores(
            triangle_of(np.vstack([self.R, other.R])),
            self.units + other.units if by_rows else self.units.add(other.units, fill_value=0),
            self.excess + other.excess if self.excess and other.excess else None,
        )


@dataclass(frozen=True, eq=False)
class _Scoring:
    """From a block to its scores. `root` is over θ."""

    family: Family
    cov: str
    theta: Floats
    shift: Floats
    root: Floats
    probe: Probe
    counts_rows: bool

    def __call__(self, block: Block) -> _Scores | None:
        if not len(block):
            return None
        family, (Z, eta) = self.family, predictions(block, self.theta, self.shift)
        function, eta = function_of(family, block), eta - block.y if family.uses_t else eta
        whitened, weights = (
            Z @ self.root[1:] + self.root[0],
            function.curvature(eta).diagonal(len(eta)),
        )
        scores, basis = (
            whitened * function.evaluate(eta)[1][:, None],
            whitened * np.sqrt(weights)[:, None],
        )
        copies = block.w if self.counts_rows else np.ones(len(block))
        leverage, excess = np.square(basis).sum(axis=1), None
        if fixes_variance(family):
            excess = Excess.of(block.y, np.exp(eta), block.w, copies, leverage)
        if self.cov == OVERDISPERSED:
            units: Any = (basis.T * (weights / copies)) @ basis
        elif block.labels is None:
            units = self.probe.of_rows(self.cov, basis, copies)
        else:
            parts = np.hstack([scores, self.probe.parts(basis, weights)])
            units = pd.DataFrame(parts).groupby(block.labels).sum()
        kind = "HC3" if self.cov == OVERDISPERSED else self.cov
        scores *= (inflation(kind, leverage / copies) / np.sqrt(copies))[:, None]
        return _Scores(triangle_of(scores), units, excess)


def with_streamed_errors(fit: Fit, estimation: Estimation, found: Found, cov: str | None) -> Fit:
    """A classical fit with the errors that were asked for; for None, with errors that hold."""
    totals, size = estimation.totals, len(fit.parameters)
    if cov == "classical" or (cov is None and not fixes_variance(fit.family)):
        return fit
    if cov is not None:
        require_residuals(totals.cases, size)
    root, kind = inverse_root(found, estimation.intercept), cov or OVERDISPERSED
    probe = probe_of(fit, for_user(root, estimation.shift, estimation.intercept))
    scores: _Scores = estimation.design.blocks(estimation.kept).sum(
        _Scoring(fit.family, kind, found.theta, estimation.shift, root, probe, totals.counts_rows)
    )
    if scores.excess is not None:
        fit = replace(fit, overdispersion=scores.excess.overdispersion(totals.cases - size))
    if cov is None:
        if fit.overdispersion is None:
            return fit
        return with_overdispersed_errors(fit, probe.root, scores.R.T, scores.units)
    sums, moments = None, scores.units
    if not isinstance(moments, Moments):
        sums, parts = np.hsplit(moments.to_numpy(), [size])
        moments = probe.of_clusters(parts)
    sandwich = Sandwich.of(scores.R, sums)
    return with_sandwich(fit, kind, totals.cases, probe.root, sandwich, probe, moments)
