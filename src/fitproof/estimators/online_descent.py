"""Linear models by stochastic gradient descent."""

import math
import warnings
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets

from fitproof.arrays import Floats, Indices, number, vector
from fitproof.errors import FitproofError, InputError, StoppedWarning
from fitproof.estimators.base import ScoredByR2, parameters
from fitproof.estimators.checks import as_input_errors, column_names, flag, one_of, share, tightened
from fitproof.estimators.classification import LinearClassifier
from fitproof.estimators.online_base import OnlineModel
from fitproof.models.online.descent import Descent, warming_passes
from fitproof.solvers.stochastic.learner import LearningPlan
from fitproof.solvers.stochastic.rows import LOGISTIC, RowLosses
from fitproof.threads import own_threads

# BLAS shares out no smaller product.
_FEW_ENTRIES = 10_000
# scikit-learn's default. A smaller max_iter is a budget that the user has set.
_AMPLE_PASSES = 1000
# scikit-learn's default tol, read as a gap.
_LOOSEST_GAP = 1e-3
_RESIDUAL_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
# The steepest slope and the width of each, as `RowLosses` takes them.
_MARGIN_LOSSES = {
    "hinge": (1.0, 0.0),
    "log_loss": (1.0, LOGISTIC),
    "squared_hinge": (math.inf, 0.5),
    "modified_huber": (4.0, 0.5),
}


def _count(value: Any, name: str, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


@parameters
class StochasticModel(OnlineModel):
    """The parameters and the passes of both estimators."""

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = _AMPLE_PASSES
    tol: float | None = 1e-3
    shuffle: bool = True
    epsilon: float = 0.1
    random_state: Any = None
    average: bool | int = True

    def _stated_plan(self) -> LearningPlan:
        penalty = one_of(self.penalty, "penalty", ("l2", "l1", "elasticnet", None))
        alpha = number(self.alpha, "alpha") * (penalty is not None)
        ratio = share(self.l1_ratio, "l1_ratio") if penalty == "elasticnet" else penalty == "l1"
        start = _count(
            int(self.average) if isinstance(self.average, np.bool_) else self.average,
            "average, unless True or False,",
            0,
        )
        return LearningPlan(
            alpha * ratio,
            alpha * (1 - ratio),
            self._has_intercept(),
            start - 1.0 if start else math.inf,
        )

    def _seed(self) -> int:
        with as_input_errors():
            return int(
                check_random_state(0 if self.random_state is None else self.random_state).randint(
                    2**31 - 1
                )
            )

    def _residual_losses(self, y: Floats, weights: Floats) -> RowLosses:
        loss = one_of(self.loss, "loss", _RESIDUAL_LOSSES)
        epsilon = number(self.epsilon, "epsilon", positive=loss == "huber")
        steepest, width, dead = {
            "squared_error": (math.inf, 1.0, 0.0),
            "huber": (epsilon, 1.0, 0.0),
            "epsilon_insensitive": (1.0, 0.0, epsilon),
            "squared_epsilon_insensitive": (math.inf, 0.5, epsilon),
        }[loss]
        return RowLosses.of(-y, -steepest, steepest, weights, width, dead)

    def _learn(self, X: Any, losses: list[RowLosses], most: int, tol: float | None) -> bool:
        """Make passes over a batch, and say whether they were enough."""
        plan, shuffle = self._stated_plan(), flag(self.shuffle, "shuffle")
        if self.__sklearn_is_fitted__():
            state = self._state
            self._require_unchanged()
        else:
            state = Descent.at_zero(len(losses), X.shape[1], self._seed())
        # One long dot product would wake BLAS's threads, which then spin beside ours.
        with own_threads(is_tiny=X.size + X.shape[1] < _FEW_ENTRIES):
            state.meet(X, losses)
            before = state.passes
            is_settled: bool = state.settle(X, losses, plan, shuffle, most, tol)
            self._state, self.n_iter_ = state, state.passes - before
            self.solution_: Any = None
            self._publish()
        return is_settled

    def _fit(self, X: Any, losses: list[RowLosses]) -> None:
        most = _count(self.max_iter, "max_iter", 1)
        tol = None if self.tol is None else number(self.tol, "tol")
        if tol is None:
            self._learn(X, losses, most, None)
        elif most >= _AMPLE_PASSES:
            self._learn(X, losses, warming_passes(X.shape[0]), None)
            self._finish(X, losses)
        elif self._learn(X, losses, most, tol):  # A slow descent can look settled, too.
            self._finish(X, losses)
        else:
            advice = "Raise max_iter, or give tol=None to ask for just that many."
            warnings.warn(
                f"The objective had not settled after {most} passes. {advice}",
                StoppedWarning,
                stacklevel=3,
            )

    def _finish(self, X: Any, losses: list[RowLosses]) -> None:
        names = column_names(self) if hasattr(self, "feature_names_in_") else None
        plan, tol = self._stated_plan(), tightened(self.tol, _LOOSEST_GAP)
        try:
            with own_threads():
                solutions = self._state.finish(X, losses, plan, tol, names)
        except FitproofError:
            self._forget()
            raise
        self.solution_ = solutions[0] if len(solutions) == 1 else solutions
        self._publish()

    def _objective_stated(self) -> tuple[Any, ...]:
        plan = self._stated_plan()
        return self.loss, self.epsilon, plan.l1, plan.l2, plan.intercept, plan.delay

    def _require_unchanged(self) -> None:
        if self._objective_stated() != self._objective_learnt:
            raise InputError(
                "The loss, penalty, intercept or averaging has changed since learning began. "
                "Change it back, or start again with fit or a new estimator."
            )

    def _publish(self) -> None:
        self._objective_learnt = self._objective_stated()
        coef, self.intercept_ = self._state.answer(self._stated_plan())
        self.coef_ = coef if hasattr(self, "classes_") else coef[0]
        self.t_ = self._state.learners[0].rows + 1

    def save(self, path: Any) -> None:
        """Write the state as JSON. `fitproof.load` resumes with the bits of an unbroken run."""
        if self.__sklearn_is_fitted__():
            self._require_unchanged()
        super().save(path)


@parameters
class SGDRegressor(ScoredByR2, StochasticModel):
    """Minimise mean(weight·loss(Xw + b - y)) + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²), a row at a time.

    The step sets itself, and X and y need no scaling. `partial_fit` is approximate. `fit` ends at
    the minimum, with a certificate, unless `max_iter` or ``tol=None`` limits it to some passes.

    Parameters
    ----------
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
        ½r²; that, straightened beyond `epsilon`; max(0, |r| - epsilon); and the square of that.
    penalty : {"l2", "l1", "elasticnet", None}
        ρ is 0, 1 or `l1_ratio`.
    alpha, l1_ratio, epsilon : float
    fit_intercept, shuffle : bool
    max_iter : int
        Below 1000, the most passes that `fit` makes. It warns if the objective has not settled by
        then, and otherwise goes on to the minimum.
    tol : float or None
        The relative gap that `fit` proves, at most 1e-3. None asks for just `max_iter` passes.
    random_state : int or RandomState, optional
        Seeds the order of the rows. By default it is 0.
    average : bool or int
        Report a weighted average of the iterates; for a number, from that row on.

    Attributes
    ----------
    coef_, intercept_, n_iter_, t_, n_features_in_, feature_names_in_
        As in scikit-learn.
    solution_ : Solution or None
        The minimum with its certificate, where `fit` has reached it.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, and minimise the objective on these rows."""
        self._forget()
        self._fit(*self._rows(X, y, sample_weight))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. A batch that is refused changes nothing."""
        self._learn(*self._rows(X, y, sample_weight), 1, None)
        return self

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, list[RowLosses]]:
        X, y, weights = self._batch(X, y, sample_weight, y_numeric=True, ensure_all_finite=False)
        return X, [self._residual_losses(vector(y, "y"), weights)]

    def predict(self, X: Any) -> Floats:
        """X @ coef_ + intercept_."""
        return self._linear_predictor(X)


@parameters
class SGDClassifier(StochasticModel, LinearClassifier):
    """Minimise mean(weight·loss(s·(Xw + b))) + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²), for labels s = ±1.

    With more than two classes, each is set against the rest.

    Parameters
    ----------
    loss : {"hinge", "log_loss", "squared_hinge", "modified_huber"}, or one of `SGDRegressor`'s
        max(0, 1 - m); log(1 + exp(-m)), which gives `predict_proba`; max(0, 1 - m)²; and that,
        straightened below m = -1.
    class_weight : dict or "balanced", optional
        Multiplies the weights of a class's rows. "balanced" needs all the rows, so only `fit`.
    penalty, alpha, l1_ratio, epsilon, fit_intercept, shuffle, max_iter, tol, random_state, average
        As for `SGDRegressor`.
    """

    loss: str = "hinge"
    _: KW_ONLY
    class_weight: Any = None

    def _gives_chances(self) -> bool:
        return self.loss == "log_loss"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, and minimise the objective on these rows."""
        self._forget()
        self._fit(*self._rows(X, y, None, sample_weight))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call lists all the `classes` that may come."""
        if self.class_weight == "balanced":
            raise InputError(
                "class_weight='balanced' needs all the rows. For partial_fit, give a dict."
            )
        if self.__sklearn_is_fitted__():
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError(
                    f"classes differs from the first call's, {self.classes_.tolist()}."
                )
            classes = self.classes_
        elif classes is None:
            raise InputError(
                "The first call of partial_fit needs classes=, all the labels that may come."
            )
        self._learn(*self._rows(X, y, classes, sample_weight), 1, None)
        return self

    def _rows(
        self, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> tuple[Any, list[RowLosses]]:
        one_of(self.loss, "loss", (*_MARGIN_LOSSES, *_RESIDUAL_LOSSES))
        X, y, weights = self._batch(X, y, sample_weight, ensure_all_finite=False)
        codes = self._codes(y, classes)
        if classes is None and np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise InputError("The rows that count hold one class only. A classifier needs two.")
        count, factors = (
            len(self.classes_),
            self._class_factors(codes, weights)
            if isinstance(self.class_weight, str)
            else self._given_factors(),
        )
        if count == 2:
            return X, [self._label_losses(codes == 1, weights * factors[codes])]
        # As in scikit-learn, a class's weight acts in its own problem.
        return X, [
            self._label_losses(codes == k, weights * np.where(codes == k, factors[k], 1))
            for k in range(count)
        ]

    def _given_factors(self) -> Floats:
        """They do not depend on which classes a batch happens to hold."""
        return self._class_factors(np.arange(len(self.classes_)), None)

    def _codes(self, y: Any, classes: Any) -> Indices:
        found = np.unique(y)
        with as_input_errors():
            check_classification_targets(y)
        self.classes_ = found if classes is None else np.unique(classes)
        if len(self.classes_) < 2:
            raise InputError("There is one class only. A classifier needs two.")
        known = set(self.classes_.tolist())
        if unknown := [label for label in found.tolist() if label not in known]:
            raise InputError(f"y holds the label {unknown[0]!r}, which is not among the classes.")
        if len(self.classes_) == 2:  # A search would guess each row's branch.
            return np.asarray(y == self.classes_[1], np.intp)
        return np.asarray(np.searchsorted(self.classes_, y))

    def _label_losses(self, is_positive: Any, weights: Floats) -> RowLosses:
        signs = 2.0 * is_positive - 1
        if self.loss not in _MARGIN_LOSSES:
            return self._residual_losses(signs, weights)
        steepest, width = _MARGIN_LOSSES[self.loss]
        return RowLosses.one_sided(
            0.0 if width == LOGISTIC else -signs, signs, steepest, weights, width
        )
