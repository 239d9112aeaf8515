"""Regressions for counts and for quantiles."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fitproof.arrays import Floats, number
from fitproof.estimators.base import LinearRegressor, elastic_net, parameters
from fitproof.estimators.checks import refuse_masks, share
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Poisson
from fitproof.terms.penalties import L1
from fitproof.terms.piecewise_losses import Quantile
from fitproof.terms.term import Objective


@parameters
class PoissonRegressor(LinearRegressor):
    """Minimise mean(exp(η) - y·η) + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²), with η = Xw + b.

    Parameters
    ----------
    alpha : float
        At zero, `result_` holds the standard errors and tests.
    l1_ratio : float
        ρ.
    fit_intercept, tol
        As for `Ridge`.
    solver, max_iter, warm_start, verbose
        Without effect on the answer.
    """

    _: KW_ONLY
    alpha: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    solver: str = "lbfgs"
    max_iter: int = 100
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int = 0

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return Poisson(X, y, weights=weights)

    def _objective(self, loss: Loss) -> Objective:
        penalty = elastic_net(share(self.l1_ratio, "l1_ratio"))
        return loss / loss.total_weight + number(self.alpha, "alpha") * penalty

    def predict(self, X: Any) -> Floats:
        """The expected counts, exp(Xw + b)."""
        return np.exp(self._linear_predictor(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the Poisson deviance that is explained."""
        from sklearn.metrics import d2_tweedie_score

        refuse_masks(y=y, sample_weight=sample_weight)
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


@parameters
class QuantileRegressor(LinearRegressor):
    """Minimise mean(max(q·r, (q - 1)·r)) + alpha·‖w‖₁, with r = y - Xw - b.

    Parameters
    ----------
    quantile : float
        q, between 0 and 1.
    alpha : float
        At zero, `result_` holds the standard errors and tests.
    fit_intercept : bool
    solver, solver_options
        Without effect on the answer.
    """

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: Any = None

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return Quantile(X, y, self.quantile, weights=weights)

    def _objective(self, loss: Loss) -> Objective:
        return loss / loss.total_weight + number(self.alpha, "alpha") * L1()
