"""Any of our losses under any of our penalties and constraints, as an estimator."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from fitproof.arrays import Floats, number, real_array
from fitproof.errors import InputError
from fitproof.estimators.base import LinearModel, LinearRegressor, parameters
from fitproof.estimators.checks import one_of, row_weights, validated
from fitproof.estimators.classification import LinearClassifier
from fitproof.solve.problem import Constraints
from fitproof.terms.class_losses import Multinomial
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Huber, Logistic, Poisson, SquaredError
from fitproof.terms.penalties import L1, L2, TV, SquaredL2
from fitproof.terms.piecewise_losses import AbsoluteError, Hinge, MaxError, Quantile, SquaredHinge
from fitproof.terms.survival_losses import Cox
from fitproof.terms.term import Objective, as_objective

_PENALTIES = {"l1": L1, "l2": L2, "squared_l2": SquaredL2, "tv": TV}
_FOR_NUMBERS: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "max_error": MaxError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "cox": Cox,
}
_FOR_CLASSES: dict[str, type[Loss]] = {
    "logistic": Logistic,
    "multinomial": Multinomial,
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
}


@parameters
class Stated(LinearModel):
    """loss + alpha·penalty, subject to constraints."""

    loss: Any = "squared_error"
    penalty: Any = None
    _: KW_ONLY
    alpha: float = 1.0
    loss_params: dict[str, Any] | None = None
    subject_to: Constraints = ()
    fit_intercept: bool = True

    def _losses(self) -> dict[str, type[Loss]]:
        return _FOR_NUMBERS

    def _loss_is(self, *kinds: type[Loss]) -> bool:
        kind = self._losses().get(self.loss) if isinstance(self.loss, str) else self.loss
        return isinstance(kind, type) and issubclass(kind, kinds)

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        losses = self._losses()
        if not self._loss_is(*losses.values()):
            raise InputError(
                f"{type(self).__name__}'s loss must be one of {', '.join(map(repr, losses))}, or "
                f"the class of one, not {self.loss!r}. Its options go in loss_params."
            )
        kind = losses.get(self.loss, self.loss)
        try:
            return kind(X, *np.atleast_2d(y.T), weights=weights, **(self.loss_params or {}))
        except TypeError as error:
            raise InputError(f"loss_params does not suit {kind.__name__}: {error}") from error

    def _objective(self, loss: Loss) -> Objective:
        alpha, penalty = number(self.alpha, "alpha"), self.penalty
        if isinstance(penalty, str):
            penalty = _PENALTIES[one_of(penalty, "penalty, as a word,", _PENALTIES)]()
        return loss if penalty is None else loss + alpha * as_objective(penalty, "penalty")

    def _constraints(self) -> Constraints:
        return self.subject_to


@parameters
class Regressor(Stated, LinearRegressor):
    """Minimise loss + alpha·penalty. As in `minimize`, the loss is a plain sum, with no 1/n.

    Parameters
    ----------
    loss : class or str
        `SquaredError`, `AbsoluteError`, `MaxError`, `Huber`, `Quantile`, `Poisson` or `Cox`; or its
        name, as in "squared_error". For `Cox`, y has two columns: the time and the event.
    penalty : penalty, sum of penalties, str or None
        Such as ``L1() + 0.5 * TV()``. The words are "l1", "l2", "squared_l2" and "tv".
    alpha : float
    loss_params : dict, optional
        The loss's own options, such as ``{"delta": 2}``.
    subject_to : sequence of constraints
    fit_intercept : bool
        `Cox` has none either way.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows. A weight of 2 counts its row twice."""
        if not self._loss_is(Cox):
            return super().fit(X, y, sample_weight)
        X = validated(self, X)
        answer = self._fit_target(X, _survival(y), row_weights(sample_weight, X.shape[0]), 0)
        self._keep([answer], True)
        self.coef_, self.intercept_ = answer.solution.x.copy(), 0.0
        return self

    def _has_intercept(self) -> bool:
        return super()._has_intercept() and not self._loss_is(Cox)

    def predict(self, X: Any) -> Floats:
        """Xw + b; or its exponential, for Poisson's mean and Cox's relative hazard."""
        eta = self._linear_predictor(X)
        return np.exp(eta) if self._loss_is(Poisson, Cox) else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²; for `Cox`, the partial log-likelihood for each unit of weight."""
        if not self._loss_is(Cox):
            return float(super().score(X, y, sample_weight))
        eta = self._linear_predictor(X)
        loss = self._loss(eta[:, None], _survival(y), row_weights(sample_weight, len(eta)))
        return -loss.bind(False)[0].value_at(np.ones(1)) / loss.total_weight


def _survival(y: Any) -> Floats:
    table = real_array(y, "y")
    if table.ndim != 2 or table.shape[1] != 2:
        raise InputError(f"For Cox, y needs two columns, time and event, not shape {table.shape}.")
    return table


@parameters
class Classifier(Stated, LinearClassifier):
    """Minimise loss + alpha·penalty. As in `minimize`, the loss is a plain sum, with no 1/n.

    Parameters
    ----------
    loss : class or str
        `Logistic`, `Hinge` or `SquaredHinge`, which fit each of three classes or more against the
        rest; or `Multinomial`, whose unknown has a column for each class. Or its name.
    penalty, alpha, loss_params, subject_to, fit_intercept
        As for `Regressor`.
    class_weight : dict or "balanced", optional
    """

    loss: Any = "logistic"
    penalty: Any = "squared_l2"
    _: KW_ONLY
    class_weight: Any = None

    def _losses(self) -> dict[str, type[Loss]]:
        return _FOR_CLASSES

    def _is_joint(self) -> bool:
        return self._loss_is(Multinomial)

    def _gives_chances(self) -> bool:
        return self._loss_is(Logistic, Multinomial)
