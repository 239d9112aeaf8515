"""Least squares under a penalty of a given strength."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin

from fitproof.arrays import Floats, non_negative, number
from fitproof.estimators.base import LinearRegressor, elastic_net, parameters
from fitproof.estimators.checks import share
from fitproof.terms.group_labels import entries_of, group_codes, is_nested
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import L1, TV, GroupL2, SquaredL2
from fitproof.terms.term import Objective


class RidgeModel(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """Σ weight·(Xw + b - y)² + alpha·‖w‖², with an alpha for each target."""

    _alphas: Floats

    def _target_objective(self, loss: Loss, target: int) -> Objective:
        return 2 * loss + float(self._alphas[target]) * SquaredL2()


@parameters
class Ridge(RidgeModel):
    """Minimise Σ weight·(Xw + b - y)² + alpha·‖w‖².

    Parameters
    ----------
    alpha : float, or one for each target
    fit_intercept : bool
    positive : bool
        Keep every coefficient at or above zero.
    tol : float
        Below 1e-8, it tightens the gap that is proved. It never loosens it.
    copy_X, max_iter, solver, random_state
        Without effect on the answer.
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _prepare(self, X: Any, y: Any, weights: Floats | None) -> None:
        count = y.size // len(y)
        if np.size(self.alpha) == 1:
            self._alphas = np.full(count, number(np.asarray(self.alpha).item(), "alpha"))
        else:
            self._alphas = non_negative(self.alpha, "alpha", count, "target")


class SparseModel(LinearRegressor, ABC):
    """Half the mean squared error, plus a penalty that makes exact zeros."""

    @abstractmethod
    def _penalty(self) -> Objective: ...

    def _objective(self, loss: Loss) -> Objective:
        return loss / loss.total_weight + self._penalty()

    @property
    def dual_gap_(self) -> Any:
        """The objective less its proved lower bound, for each target."""
        gaps = [each.objective - each.certificate.lower_bound for each in np.ravel(self.solution_)]
        return np.reshape(gaps, np.shape(self.solution_))[()]

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return sparse.csr_matrix(self.coef_)


@parameters
class Lasso(MultiOutputMixin, SparseModel):  # type: ignore[misc]
    """Minimise ½·mean((Xw + b - y)²) + alpha·‖w‖₁. The mean is weighted by `sample_weight`.

    Parameters
    ----------
    alpha : float
    fit_intercept, positive, tol
        As for `Ridge`.
    precompute, copy_X, max_iter, warm_start, random_state, selection
        Without effect on the answer.
    """

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    precompute: Any = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def _penalty(self) -> Objective:
        return number(self.alpha, "alpha") * L1()


@parameters
class ElasticNet(Lasso):
    """Minimise ½·mean((Xw + b - y)²) + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²), with ρ = `l1_ratio`.

    The other parameters are those of `Lasso`.
    """

    _: KW_ONLY
    l1_ratio: float = 0.5

    def _penalty(self) -> Objective:
        return number(self.alpha, "alpha") * elastic_net(share(self.l1_ratio, "l1_ratio"))


@parameters
class StructuredLasso(MultiOutputMixin, SparseModel):  # type: ignore[misc]
    """A penalty on the coefficients' structure, mixed with the lasso's."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    positive: bool = False

    def _mixed(self, structure: Objective) -> Objective:
        ratio = share(self.l1_ratio, "l1_ratio")
        return number(self.alpha, "alpha") * (ratio * L1() + (1 - ratio) * structure)


@parameters
class GroupLasso(StructuredLasso):
    """Minimise ½·mean((Xw + b - y)²) + alpha·(ρ‖w‖₁ + (1 - ρ) Σ √size·‖w of the group‖).

    Parameters
    ----------
    alpha : float
    groups : array_like, list of lists or dict, optional
        A label for each column; or the columns of each group, by position or by their names in a
        data frame. Every column is in exactly one group, by default its own, which gives the lasso.
    l1_ratio : float
        ρ. Above zero, a group that stays can hold zeros too.
    fit_intercept, positive
        As for `Ridge`.
    """

    _: KW_ONLY
    groups: Any = None

    def _data(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, Any, Any]:
        # scikit-learn keeps a frame's column labels only if they are text, so match them first.
        columns, groups = list(getattr(X, "columns", ())), self.groups
        is_keyed = columns and hasattr(groups, "keys") and set(groups.keys()) == set(columns)
        is_by_label = is_keyed and len(groups) == len(columns) and not is_nested(entries_of(groups))
        self._groups = [groups[column] for column in columns] if is_by_label else groups
        return super()._data(X, y, sample_weight, **options)

    def _penalty(self) -> Objective:
        if self.groups is None:
            return self._mixed(L1())
        names = getattr(self, "feature_names_in_", None)
        return self._mixed(GroupL2(group_codes(self._groups, (self.n_features_in_,), names)))


@parameters
class FusedLasso(StructuredLasso):
    """Minimise ½·mean((Xw + b - y)²) + alpha·(ρ‖w‖₁ + (1 - ρ) Σ |w[j + 1] - w[j]|).

    Neighbouring columns get equal coefficients, so their order matters.

    Parameters
    ----------
    alpha : float
    l1_ratio : float
        ρ. Above zero, whole runs of coefficients become zero.
    fit_intercept, positive
        As for `Ridge`.
    """

    def _penalty(self) -> Objective:
        return self._mixed(TV() if self.n_features_in_ > 1 else 0 * L1())
