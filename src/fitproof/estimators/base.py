"""What the linear estimators share: solve a stated problem, keep the answer, and predict."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from fitproof.arrays import Floats
from fitproof.estimators.checks import (
    column_names,
    flag,
    is_plain,
    refuse_masks,
    row_weights,
    tightened,
    validated,
)
from fitproof.operators.convert import as_matrix
from fitproof.solve.problem import Constraints, Problem
from fitproof.solve.solution import Solution, Start
from fitproof.terms.constraints import NonNegative
from fitproof.terms.loss import Loss
from fitproof.terms.losses import SquaredError
from fitproof.terms.penalties import L1, SquaredL2
from fitproof.terms.term import Objective
from fitproof.threads import own_threads

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

# The engine's default.
_TOL = 1e-8
_Model = TypeVar("_Model")


@dataclass_transform(eq_default=False)
def parameters(cls: type[_Model]) -> type[_Model]:
    """Write the constructor from the class's fields. It only stores them, as `clone` requires."""
    return dataclass(eq=False, repr=False)(cls)


def elastic_net(l1_ratio: float) -> Objective:
    """ρ‖w‖₁ + ½(1 - ρ)‖w‖²."""
    return l1_ratio * L1() + (1 - l1_ratio) / 2 * SquaredL2()


@dataclass(frozen=True, eq=False)
class Answer:
    """One solved problem: for one target, or one class against the rest."""

    solution: Solution
    result: "Fit | None"


class LinearModel(BaseEstimator):  # type: ignore[misc]
    """A model that predicts from X @ coef_.T + intercept_.

    A subclass states its problem with `_loss`, `_objective` and `_constraints`.
    """

    fit_intercept: bool
    coef_: Floats
    intercept_: Any

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """A search asks for them several times a fit, and scikit-learn reads them afresh."""
        return super()._get_param_names()  # type: ignore[no-any-return]

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return SquaredError(X, y, weights=weights)

    def _objective(self, loss: Loss) -> Objective:
        return loss

    def _constraints(self) -> Constraints:
        return [NonNegative()] if flag(getattr(self, "positive", False), "positive") else []

    def _has_intercept(self) -> bool:
        return flag(self.fit_intercept, "fit_intercept")

    def _tol(self) -> float | None:
        tol = tightened(getattr(self, "tol", None), _TOL)
        return tol if tol < _TOL else None

    def _problem(self, loss: Loss, objective: Objective) -> Problem:
        if hasattr(self, "feature_names_in_"):
            loss.names = column_names(self)
        acting = Objective(tuple(part for part in objective.parts if part[0]))
        return Problem(acting, self._constraints(), self._has_intercept())

    def _solve(
        self, X: Any, loss: Loss, problem: Problem, levels: Any = (), start: Any = None
    ) -> Answer:
        with own_threads():
            solution = problem.solve(tol=self._tol(), start=start)
            if len(problem.objective.parts) > 1 or problem.constraints:
                return Answer(solution, None)
            # Only an unpenalised model needs the regression code, and pandas with it.
            from fitproof.estimators.inference import inference

            result = inference(column_names(self), loss, problem, solution, levels)
        return Answer(solution, result)

    def _keep(self, answers: list[Answer], is_single: bool) -> None:
        pick = 0 if is_single else slice(None)
        self.solution_ = [answer.solution for answer in answers][pick]
        self.result_ = [answer.result for answer in answers][pick]
        self.solver_ = answers[0].solution.solver
        self.n_iter_: Any = [max(answer.solution.step_count, 1) for answer in answers][pick]

    def _linear_predictor(self, X: Any) -> Floats:
        if "coef_" not in vars(self):
            check_is_fitted(self)
        product = as_matrix(validated(self, X, reset=False)).apply(self.coef_)
        return np.asarray(product.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ScoredByR2(RegressorMixin):  # type: ignore[misc]
    """What scikit-learn asks of every regressor."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² = 1 - Σ weight·(y - prediction)² / Σ weight·(y - mean)²."""
        refuse_masks(y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if sample_weight is None and is_plain(y, 1, "f") and y.shape == predicted.shape:
            # scikit-learn's checks cost more than a small fit. Its rules are for other cases.
            spread, missed = (np.square(y - each).sum() for each in (y.mean(), predicted))
            if 0 < spread < np.inf and missed < np.inf:
                return float(1 - missed / spread)
        return float(r2_score(y, predicted, sample_weight=sample_weight))


class LinearRegressor(ScoredByR2, LinearModel):
    """A linear model of a number, or of several with a problem for each."""

    # As in scikit-learn, most models take a y of one column for a vector.
    _flattens_one_column = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows. A weight of 2 counts its row twice."""
        # The solve's own first pass finds any NaN, which saves reading X twice.
        X, y, weights = self._data(X, y, sample_weight, ensure_all_finite=False)
        self._prepare(X, y, weights)
        targets = enumerate(y.reshape(len(y), -1).T)
        return self._adopt([self._fit_target(X, target, weights, k) for k, target in targets], y)

    def _adopt(self, answers: list[Answer], y: Any) -> Self:
        is_single = y.ndim == 1 or (len(answers) == 1 and self._flattens_one_column)
        self._keep(answers, is_single)
        coef = np.array([answer.solution.x for answer in answers])
        intercept = np.array([answer.solution.intercept for answer in answers])
        self.coef_ = coef[0] if is_single else coef
        self.intercept_ = (
            (intercept[0] if y.ndim == 1 else intercept) if self.fit_intercept else 0.0
        )
        return self

    def _data(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, Any, Any]:
        many = not is_plain(y, 1) and self.__sklearn_tags__().target_tags.multi_output
        X, y = validated(self, X, y, multi_output=many, y_numeric=True, **options)
        return X, y, row_weights(sample_weight, X.shape[0])

    def _prepare(self, X: Any, y: Any, weights: Floats | None) -> None:
        """Settle whatever the problem needs from the data, such as a penalty's strength."""

    def _fit_target(self, X: Any, y: Any, weights: Floats | None, target: int) -> Answer:
        loss = self._loss(X, y, weights)
        problem = self._problem(loss, self._target_objective(loss, target))
        return self._solve(X, loss, problem, start=self._start(loss, target))

    def _start(self, loss: Loss, target: int) -> Start | None:
        """An answer that `_prepare` has found on its way."""
        return None

    def _target_objective(self, loss: Loss, target: int) -> Objective:
        return self._objective(loss)

    def predict(self, X: Any) -> Floats:
        """X @ coef_.T + intercept_."""
        return self._linear_predictor(X)
