"""Ordinary least squares."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import MultiOutputMixin

# Every fit needs the inference, so its code loads with the class rather than inside `fit`.
import fitproof.estimators.inference  # noqa: F401
from fitproof.arrays import Floats
from fitproof.estimators.base import Answer, LinearRegressor, parameters
from fitproof.estimators.spectrum import SingularValues
from fitproof.program.least_squares import LeastSquares
from fitproof.threads import own_threads


@parameters
class LinearRegression(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """Minimise ½ Σ weight·(Xw + b - y)². Of several equally good w, give the one of least norm.

    Parameters
    ----------
    fit_intercept : bool
    positive : bool
        Keep every coefficient at or above zero.
    copy_X, tol, n_jobs
        Accepted for scikit-learn's sake, and without effect: X is never changed, the solve is
        exact, and threads follow `threadpoolctl`.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    solution_ : Solution
        The answer with its certificate; a list for several targets.
    result_ : Fit or None
        Standard errors, tests and measures of fit, as from `regress`, with redundant columns left
        out; a list for several targets. None with `positive`, or where columns outnumber rows.
    """

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _flattens_one_column = False

    def _tol(self) -> None:
        return None  # scikit-learn's is a cut-off for the rank, not a gap.

    def _fit_target(self, X: Any, y: Any, weights: Floats | None, target: int) -> Answer:
        loss = self._loss(X, y, weights)
        problem = self._problem(loss, loss)
        answer = self._solve(X, loss, problem)
        if target == 0:
            self._spectrum = None if self.positive else _spectrum(problem.form.loss, min(X.shape))
        return answer

    def _known_spectrum(self) -> SingularValues:
        spectrum: SingularValues | None = getattr(self, "_spectrum", None)
        if spectrum is None:
            raise AttributeError(
                "rank_ and singular_ need a fit without positive=True, and to dense X if it is "
                "wide."
            )
        return spectrum

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        return self._known_spectrum().rank

    @property
    def singular_(self) -> Floats:
        """The singular values of X, centred and weighted. They are computed on first use."""
        return self._known_spectrum().values


def _spectrum(loss: Any, count: int) -> SingularValues | None:
    assert isinstance(loss, LeastSquares)
    design = loss.design
    with own_threads():
        if design.shape[1] <= design.shape[0] and design.is_factorable:
            return SingularValues.of_tall(loss.whole_hessian.factor(), design.intercept, count)
    if design.matrix.is_sparse:
        return None
    return SingularValues.of_wide(design, loss.function.weights, count)
