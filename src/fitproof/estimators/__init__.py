"""Estimators with scikit-learn's names, parameters and scaling."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitproof.estimators.classifiers import LinearSVC, LogisticRegression
    from fitproof.estimators.clustering import SpectralClustering
    from fitproof.estimators.components import PCA
    from fitproof.estimators.general import Classifier, Regressor
    from fitproof.estimators.lasso_cv import ElasticNetCV, LassoCV
    from fitproof.estimators.linear_regression import LinearRegression
    from fitproof.estimators.online_descent import SGDClassifier, SGDRegressor
    from fitproof.estimators.online_least_squares import OnlineLinearRegression
    from fitproof.estimators.other_losses import PoissonRegressor, QuantileRegressor
    from fitproof.estimators.penalised import ElasticNet, FusedLasso, GroupLasso, Lasso, Ridge
    from fitproof.estimators.precision import GraphicalLasso
    from fitproof.estimators.ridge_cv import RidgeCV

# Each loads on first use, so that a lasso does not wait for the clustering code.
_MODULES = {
    "Classifier": "general",
    "ElasticNet": "penalised",
    "ElasticNetCV": "lasso_cv",
    "FusedLasso": "penalised",
    "GraphicalLasso": "precision",
    "GroupLasso": "penalised",
    "Lasso": "penalised",
    "LassoCV": "lasso_cv",
    "LinearRegression": "linear_regression",
    "LinearSVC": "classifiers",
    "LogisticRegression": "classifiers",
    "OnlineLinearRegression": "online_least_squares",
    "PCA": "components",
    "PoissonRegressor": "other_losses",
    "QuantileRegressor": "other_losses",
    "Regressor": "general",
    "Ridge": "penalised",
    "RidgeCV": "ridge_cv",
    "SGDClassifier": "online_descent",
    "SGDRegressor": "online_descent",
    "SpectralClustering": "clustering",
}

__all__ = [
    "PCA",
    "Classifier",
    "ElasticNet",
    "ElasticNetCV",
    "FusedLasso",
    "GraphicalLasso",
    "GroupLasso",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "OnlineLinearRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Regressor",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "SpectralClustering",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
