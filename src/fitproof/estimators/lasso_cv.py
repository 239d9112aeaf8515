"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from fitproof.arrays import Floats, Indices, non_negative, number
from fitproof.errors import InputError
from fitproof.estimators.base import elastic_net, parameters
from fitproof.estimators.checks import as_input_errors, share
from fitproof.estimators.penalised import SparseModel
from fitproof.operators.design import Design
from fitproof.solve.cross_validation import held_out_losses
from fitproof.solve.folds import Fold, make_folds
from fitproof.solve.path import GRID_SIZE, PathProblem
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective
from fitproof.threads import own_threads


@parameters
class LassoCV(SparseModel):
    """`Lasso` at the alpha whose held-out squared error, averaged over the folds, is least.

    Parameters
    ----------
    alphas : int or array_like
        The values to try; or how many, falling geometrically from where the penalty leaves no
        coefficient to `eps` times that.
    cv : int, splitter or list of (train, test) rows
        By default five folds of consecutive rows.
    fit_intercept, positive, tol
        As for `Lasso`.
    precompute, max_iter, copy_X, verbose, n_jobs, random_state, selection
        Without effect on the answer.

    Attributes
    ----------
    alpha_, alphas_, mse_path_
        The choice, the falling grid, and the error of each alpha on each fold.
    """

    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = GRID_SIZE
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    copy_X: bool = True
    cv: Any = None
    verbose: int = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def _prepare(self, X: Any, y: Any, weights: Floats | None) -> None:
        self._search(X, y, weights, [1.0])

    def _loss(self, X: Any, y: Any, weights: Floats | None) -> Loss:
        return super()._loss(X, y, weights).in_place()

    def _penalty(self) -> Objective:
        return self.alpha_ * elastic_net(getattr(self, "l1_ratio_", 1.0))

    def _search(self, X: Any, y: Any, weights: Floats | None, ratios: list[float]) -> float:
        """Set alpha_ and the record of the search, and return the best of the ratios."""
        loss = self._loss(X, y, weights)
        loss.matrix.require_finite()
        with as_input_errors():
            folds = make_folds(check_cv(self.cv).split(X, y), loss, None)
        with own_threads():
            grids = np.array([self._grid(loss, ratio) for ratio in ratios])
            pairs = zip(ratios, grids, strict=True)
            errors = np.array([self._held_out(loss, folds, ratio, grid).T for ratio, grid in pairs])
        best = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        self.alpha_, self.mse_path_ = float(grids[best]), errors.squeeze()
        self.alphas_ = grids if len(grids) > 1 and self._counts_alphas() else grids[0]
        return ratios[best[0]]

    def _counts_alphas(self) -> bool:
        return isinstance(self.alphas, Integral | None)

    def _grid(self, loss: Loss, ratio: float) -> Floats:
        count = GRID_SIZE if self.alphas is None else self.alphas
        if (count if self._counts_alphas() else np.size(self.alphas)) < 1:
            raise InputError(f"alphas must give at least one value to try, not {self.alphas!r}.")
        if not self._counts_alphas():
            return -np.sort(-non_negative(self.alphas, "alphas", unit="position"))
        if ratio == 0:
            raise InputError("At l1_ratio=0 no alpha empties the model. List the alphas to try.")
        top = self._steepest_slope(loss) / ratio
        if top == 0:  # Every alpha gives the empty model.
            return np.full(count, np.finfo(float).resolution)
        return np.geomspace(top, top * number(self.eps, "eps", positive=True), count)

    def _steepest_slope(self, loss: Loss) -> float:
        """The mean loss's largest slope at w = 0, along any coefficient that may move."""
        intercept, weights = self._has_intercept(), loss.weights
        residuals = loss.y - intercept * np.average(loss.y, weights=weights)
        design = Design.of(loss.matrix, intercept, weights)
        slopes = design.adjoint(residuals if weights is None else weights * residuals)[intercept:]
        return (
            float((slopes if self.positive else np.abs(slopes)).max(initial=0)) / loss.total_weight
        )

    def _held_out(self, loss: Loss, folds: Sequence[Fold], ratio: float, alphas: Floats) -> Floats:
        """Each fold's mean squared error at each alpha."""
        limits, intercept = self._constraints(), self._has_intercept()

        def on_rows(rows: Indices) -> PathProblem:
            train = loss.training_rows(rows)
            mean = train / train.total_weight
            return PathProblem.of(mean, elastic_net(ratio), limits, intercept, False)

        settings = Settings.of(self._tol(), None, None)
        with Progress("Cross-validating", len(folds) * len(alphas), None) as bar:
            halves = held_out_losses(loss, folds, on_rows, alphas, settings, bar)
        return np.asarray(2 * halves / [[loss.weight_of(test)] for _, test in folds])


@parameters
class ElasticNetCV(LassoCV):
    """`ElasticNet` at the alpha and `l1_ratio` whose held-out squared error is least.

    `l1_ratio` is a number or a list to try, and `l1_ratio_` is the choice. The rest is as for
    `LassoCV`.
    """

    _: KW_ONLY
    l1_ratio: Any = 0.5
    verbose: int = 0

    def _prepare(self, X: Any, y: Any, weights: Floats | None) -> None:
        ratios = [share(each, "l1_ratio") for each in np.ravel(self.l1_ratio).tolist()]
        if not ratios:
            raise InputError("l1_ratio is empty. Give a number, or a list of numbers to try.")
        self.l1_ratio_ = self._search(X, y, weights, ratios)
