"""Ridge regression, with the penalty chosen by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from fitproof.arrays import Floats, Indices, non_negative, real_array
from fitproof.errors import InputError
from fitproof.estimators.base import Answer, parameters
from fitproof.estimators.checks import as_input_errors, flag
from fitproof.estimators.leave_one_out import leave_one_out
from fitproof.estimators.penalised import Ridge, RidgeModel
from fitproof.operators.convert import as_matrix
from fitproof.operators.short_side import LARGE_SIDE
from fitproof.solve.folds import make_folds, score_folds
from fitproof.solve.path import Path, PathProblem
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Start
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import SquaredL2
from fitproof.threads import own_threads, split

# So many, 2 MB, are of no concern.
_FEW_ENTRIES = 1 << 18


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

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return super()._loss(X, y, weights).in_place(always=min(X.shape) >= LARGE_SIDE)

    def _start(self, loss: Loss, target: int) -> Start | None:
        if (x := self._found.pop(target, None)) is None:
            return None
        with own_threads():
            level = np.average(loss.y - loss.matrix.apply(x), weights=loss.weights)
        return Start(x, float(level) if self._has_intercept() else 0.0)

    def _fold_scores(self, X: Any, y: Any, weights: Floats | None, alphas: Floats) -> Floats:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise InputError(f"{name}=True needs cv=None, which leaves out one row at a time.")
        losses = [self._loss(X, target, weights) for target in y.reshape(len(y), -1).T]
        losses[0].matrix.require_finite()
        folds = make_folds(check_cv(self.cv).split(X, y), losses[0], None)
        score = _r_squared if self.scoring is None else self._by_scorer(weights is not None)
        # The answers at many alphas would outweigh wide data.
        room = max(losses[0].matrix.stored // 8, _FEW_ENTRIES) // (len(losses) * X.shape[1])
        groups = [alphas[at] for at in split(len(alphas), -(-len(alphas) // max(room, 1)))]

        def of_group(train: Indices, test: Indices, group: Floats) -> Floats:
            with own_threads():
                paths = [self._path(each.training_rows(train), group, bar) for each in losses]
            return score(paths, X[test], y[test], None if weights is None else weights[test])

        with Progress("Cross-validating", len(folds) * len(alphas) * len(losses), None) as bar:
            scores = score_folds(
                lambda fold: np.hstack([of_group(*fold, g) for g in groups]), folds
            )
        return np.asarray(scores.mean(axis=0))

    def _path(self, loss: Loss, alphas: Floats, bar: Progress) -> Path:
        problem = PathProblem.of(2 * loss, SquaredL2(), (), self._has_intercept(), False)
        return problem.solve(alphas, Settings.of(None, None, None), bar)

    def _by_scorer(self, is_weighted: bool) -> Callable[[list[Path], Any, Any, Any], Floats]:
        """Hands the scorer a fitted `Ridge` for each alpha, as scikit-learn's searches do."""
        scorer = check_scoring(self, self.scoring)
        takes_weights = is_weighted and _takes_weights(scorer)

        def score(paths: list[Path], X: Any, y: Any, weights: Floats | None) -> Floats:
            scores, more = [], _weighted(weights if takes_weights else None)
            for k, alpha in enumerate(paths[0].strengths.tolist()):
                model = Ridge(alpha, fit_intercept=self.fit_intercept)
                model.n_features_in_ = X.shape[1]
                model._adopt([Answer(path[k], None) for path in paths], y)
                scores.append(real_array(scorer(model, X, y, **more), "The score").item())
            return np.array(scores)

        return score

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
        is_kept = is_stored or self.scoring is not None
        found = leave_one_out(as_matrix(X), Y, w, alphas, self._has_intercept(), is_kept)
        results = found.residuals.T
        if self.scoring is None:
            scores = -(found.totals.T if is_apart else found.totals.mean(axis=1)) / len(Y)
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
        best = np.broadcast_to(scores.argmax(axis=-1), Y.shape[1]).tolist()
        with own_threads():
            self._found = {target: found.coefficients(k, target) for target, k in enumerate(best)}
        return np.asarray(scores)

    def _scored(self, predictions: Floats, y: Floats, weights: Floats | None) -> Floats:
        scorer, each_alpha = check_scoring(self, self.scoring), np.moveaxis(predictions, -1, 0)
        return np.array([scorer(_Echo(), each, y, **_weighted(weights)) for each in each_alpha])


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that are made already."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _r_squared(paths: list[Path], X: Any, y: Any, weights: Floats | None) -> Floats:
    """At each alpha, averaged over the targets."""
    scores, w, matrix = [], np.ones(len(y)) if weights is None else weights, as_matrix(X)
    for path, target in zip(paths, real_array(y, "y").reshape(len(y), -1).T, strict=True):
        # All the predictions at once would outweigh narrow data.
        runs = split(len(path), 1 + len(path) * len(y) // _FEW_ENTRIES)
        with own_threads():
            misses = (matrix.apply(path.x[at]) + path.intercept[at, None] - target for at in runs)
            squares = np.hstack([np.square(each) @ w for each in misses])
            spread = w @ np.square(target - np.average(target, weights=w)) if len(y) > 1 else np.nan
        # As in scikit-learn, a constant target scores 1 if it is met, and otherwise 0.
        scores.append(1 - squares / spread if spread else squares == 0)
    return np.asarray(np.mean(scores, axis=0))


def _takes_weights(scorer: Any) -> bool:
    """scikit-learn's scorers all take weights, but the metric inside may not."""
    if "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters:
        return True
    warnings.warn(
        "The scoring takes no sample_weight, so only the fits are weighted.", stacklevel=2
    )
    return False


def _weighted(weights: Floats | None) -> dict[str, Floats]:
    return {} if weights is None else {"sample_weight": weights}
