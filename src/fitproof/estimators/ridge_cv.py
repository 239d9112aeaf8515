"""Ridge regression, with the penalty chosen by cross-validation."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv

from fitproof.arrays import Floats, Indices, non_negative, real_array
from fitproof.errors import InputError
from fitproof.estimators.base import parameters
from fitproof.estimators.checks import as_input_errors, flag
from fitproof.estimators.leave_one_out import left_out_residuals
from fitproof.estimators.penalised import Ridge, RidgeModel
from fitproof.operators.convert import as_matrix
from fitproof.solve.cross_validation import held_out_losses
from fitproof.solve.folds import Fold, make_folds
from fitproof.solve.path import PathProblem
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Start
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import SquaredL2
from fitproof.threads import own_threads


@parameters
class RidgeCV(RidgeModel):
    """`Ridge` at the alpha that scores best on held-out rows.

    Parameters
    ----------
    alphas : array_like
    cv : int, splitter or list of (train, test) rows
        By default each row is left out in turn, exactly and for about the price of one fit.
    scoring : str or callable
        By default minus the mean squared error when leaving one out, and R² over folds.
    store_cv_results : bool
        Keep `cv_results_`: each row's squared error at each alpha or, with `scoring`, its
        prediction. Not with `cv`.
    alpha_per_target : bool
        Choose an alpha for each column of y. Not with `cv`.
    fit_intercept : bool
    gcv_mode
        Without effect on the answer.

    Attributes
    ----------
    alpha_, best_score_
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def _prepare(self, X: Any, y: Any, weights: Floats | None) -> None:
        given = np.atleast_1d(real_array(self.alphas, "alphas"))
        alphas = non_negative(given, "alphas", unit="position")
        if not len(alphas):
            raise InputError("alphas is empty. List the values to try.")
        self._found: dict[int, Floats] = {}
        search = self._left_out_scores if self.cv is None else self._fold_scores
        with as_input_errors():
            scores = search(X, y, weights, alphas)
        if np.isnan(scores).any():
            raise InputError(
                "A held-out score is undefined. Give larger folds, or another scoring."
            )
        self.alpha_, self.best_score_ = alphas[scores.argmax(axis=-1)], scores.max(axis=-1)
        self._alphas = np.full(y.size // len(y), self.alpha_)

    def _start(self, loss: Loss, target: int) -> Start | None:
        if (x := self._found.pop(target, None)) is None:
            return None
        level = np.average(loss.y - loss.matrix.apply(x), weights=loss.weights)
        return Start(x, float(level) if self._has_intercept() else 0.0)

    def _fold_scores(self, X: Any, y: Any, weights: Floats | None, alphas: Floats) -> Floats:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise InputError(f"{name}=True needs cv=None, which leaves out one row at a time.")
        if self.scoring is None:
            splits, targets = list(check_cv(self.cv).split(X, y)), y.reshape(len(y), -1).T
            losses = (self._loss(X, target, weights) for target in targets)
            return np.asarray(
                np.mean([self._r_squared(each, splits, alphas) for each in losses], 0)
            )
        model = Ridge(fit_intercept=self.fit_intercept)
        options = {"scoring": self.scoring, "cv": self.cv, "refit": False, "error_score": "raise"}
        search = GridSearchCV(model, {"alpha": alphas}, **options).fit(X, y, **_weighted(weights))
        return np.asarray(search.cv_results_["mean_test_score"])

    def _r_squared(self, loss: Loss, splits: list[Fold], alphas: Floats) -> Floats:
        """Its mean over the folds, from one path of alphas on each."""
        loss.matrix.require_finite()
        folds, settings = make_folds(splits, loss, None), Settings.of(None, None, None)

        def on_rows(rows: Indices) -> PathProblem:
            train = 2 * loss.training_rows(rows)
            return PathProblem.of(train, SquaredL2(), (), self._has_intercept(), False)

        with own_threads(), Progress("Cross-validating", len(folds) * len(alphas), None) as bar:
            missed = 2 * held_out_losses(loss, folds, on_rows, alphas, settings, bar)
        scores = []
        for (_, test), squares in zip(folds, missed, strict=True):
            y, w = loss.y[test], np.ones(len(test)) if loss.weights is None else loss.weights[test]
            spread = w @ np.square(y - np.average(y, weights=w)) if len(test) > 1 else np.nan
            # As in scikit-learn, a constant target scores 1 if it is met, and otherwise 0.
            scores.append(1 - squares / spread if spread else squares == 0)
        return np.asarray(np.mean(scores, axis=0))

    def _left_out_scores(self, X: Any, y: Any, weights: Floats | None, alphas: Floats) -> Floats:
        """A score for each alpha; with `alpha_per_target`, a row of them for each target."""
        if not alphas.all():
            raise InputError("alphas must be above zero to leave one row out. Or give cv.")
        Y, w = (
            real_array(y, "y").reshape(len(y), -1),
            np.ones(len(y)) if weights is None else weights,
        )
        is_apart = flag(self.alpha_per_target, "alpha_per_target") and Y.shape[1] > 1
        is_stored = flag(self.store_cv_results, "store_cv_results")
        totals, is_kept = np.zeros((Y.shape[1], len(alphas))), is_stored or self.scoring is not None
        results = np.zeros((len(Y) if is_kept else 0, *totals.shape))

        def take(rows: Indices, residuals: Floats) -> None:
            totals[:] += np.einsum("i,ijk,ijk->jk", w[rows], residuals, residuals)
            if is_kept:
                results[rows] = residuals

        found = left_out_residuals(as_matrix(X), Y, w, alphas, self._has_intercept(), take)
        if self.scoring is None:
            scores = -(totals if is_apart else totals.mean(axis=0)) / len(Y)
            if is_stored:
                results *= results
                results *= w[:, None, None]
        else:
            np.subtract(Y[:, :, None], results, out=results)
            if is_apart:
                pairs = zip(results.swapaxes(0, 1), Y.T, strict=True)
                scores = np.array([self._scored(*pair, weights) for pair in pairs])
            else:
                scores = self._scored(results.reshape(*y.shape, -1), y, weights)
        if is_stored:
            self.cv_results_ = results.reshape(*y.shape, -1)
        if found is not None:
            best = np.broadcast_to(scores.argmax(axis=-1), Y.shape[1]).tolist()
            self._found = {target: found(target, k) for target, k in enumerate(best)}
        return np.asarray(scores)

    def _scored(self, predictions: Floats, y: Floats, weights: Floats | None) -> Floats:
        scorer, each_alpha = check_scoring(self, self.scoring), np.moveaxis(predictions, -1, 0)
        return np.array([scorer(_Echo(), each, y, **_weighted(weights)) for each in each_alpha])


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that are made already."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _weighted(weights: Floats | None) -> dict[str, Floats]:
    return {} if weights is None else {"sample_weight": weights}
