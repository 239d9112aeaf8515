"""What the linear classifiers share: labels, class weights, and one class against the rest."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from fitproof.arrays import Floats, Indices, non_negative
from fitproof.errors import InputError
from fitproof.estimators.base import Answer, LinearModel
from fitproof.estimators.checks import as_input_errors, one_of, refuse_masks, row_weights, validated
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.threads import map_threads


class LinearClassifier(ClassifierMixin, LinearModel):  # type: ignore[misc]
    """A score for each class; for two classes, one score that favours the second."""

    class_weight: Any

    def _is_joint(self) -> bool:
        """Whether one problem holds all the classes."""
        return False

    def _gives_chances(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the problem on these rows. A weight of 2 counts its row twice."""
        X, y = validated(self, X, y, ensure_all_finite=False)
        if y.dtype.kind not in "biu":
            with as_input_errors():
                check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if y.dtype.kind in "iu" and 2 * len(self.classes_) > len(y):
            check_classification_targets(y)  # It warns that these may be measurements.
        given = row_weights(sample_weight, len(y))
        factors = self._class_factors(codes, given)
        weights = given if self.class_weight is None else _times(given, factors[codes])
        present = np.flatnonzero(np.bincount(codes, weights))
        if len(present) < 2:
            raise InputError("The rows that count hold one class only. A classifier needs two.")
        if self._is_joint():
            # A row of an absent class has no weight, so any label will do for it.
            places = np.searchsorted(present, codes) % len(present)
            answers = [self._fit_labels(X, places, weights, self.classes_[present])]
        elif len(self.classes_) == 2:
            answers = [self._fit_labels(X, codes, weights, self.classes_)]
        else:
            fit = partial(self._fit_against_rest, X, codes, weights=given, factors=factors)
            # Sweeps over sparse rows keep only one thread busy, so the classes go side by side.
            is_swept = sparse.issparse(X) and X.nnz > BLOCK_ENTRIES
            classes = present.tolist()
            answers = map_threads(fit, classes) if is_swept else [*map(fit, classes)]
        self._keep(answers, len(answers) == 1)
        self._keep_scores(answers, present)
        return self

    def _class_factors(self, codes: Indices, weights: Floats | None) -> Floats:
        if isinstance(self.class_weight, dict):
            with as_input_errors():
                labels = self.classes_[codes]
                factors = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
            return non_negative(factors, "class_weight", unit="class")
        totals = np.bincount(codes, weights).astype(float)
        if one_of(self.class_weight, "class_weight, unless a dict,", (None, "balanced")) is None:
            return np.ones(len(totals))
        return np.asarray(
            totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        )

    def _fit_labels(self, X: Any, codes: Any, weights: Floats | None, levels: Any) -> Answer:
        loss = self._loss(X, codes, weights)
        return self._solve(X, loss, self._problem(loss, self._objective(loss)), levels)

    def _fit_against_rest(
        self, X: Any, codes: Indices, k: int, weights: Floats | None, factors: Floats
    ) -> Answer:
        if self.class_weight is not None:  # As in LIBLINEAR, it acts in the class's own problem.
            weights = _times(weights, np.where(codes == k, factors[k], 1.0))
        return self._fit_labels(X, codes == k, weights, ("rest", self.classes_[k]))

    def _keep_scores(self, answers: list[Answer], present: Indices) -> None:
        coef = np.vstack([answer.solution.x.T for answer in answers])
        intercept = np.hstack([answer.solution.intercept for answer in answers])
        intercept = np.full(len(coef), intercept, float)
        if len(self.classes_) > 2:
            self.coef_ = np.zeros((len(self.classes_), coef.shape[1]))
            self.intercept_ = np.full(len(self.classes_), -np.inf)
            self.coef_[present], self.intercept_[present] = coef, intercept
        elif self._is_joint():
            self.coef_, self.intercept_ = np.diff(coef, axis=0), np.diff(intercept)
        else:
            self.coef_, self.intercept_ = coef, intercept
        self.n_iter_ = np.atleast_1d(self.n_iter_)

    def decision_function(self, X: Any) -> Floats:
        """X @ coef_.T + intercept_: a column for each class, or a vector for two classes."""
        scores = self._linear_predictor(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the weight that falls on rows whose class is predicted rightly."""
        refuse_masks(y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    @available_if(lambda self: self._gives_chances())  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of each class's chance, which is exact even where the chance underflows."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.asarray(log_expit(np.column_stack([-scores, scores])))
        return np.asarray(log_softmax(scores if self._is_joint() else log_expit(scores), axis=1))

    @available_if(lambda self: self._gives_chances())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's chance, in the order of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))


def _times(weights: Floats | None, factors: Floats) -> Floats:
    return factors if weights is None else weights * factors
