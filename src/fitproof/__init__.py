"""Regression and optimisation modelling, with a proof of how good each answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitproof.errors import (
    FitproofError,
    InfeasibleError,
    InputError,
    StoppedWarning,
    UnboundedError,
)
from fitproof.lazy import on_first_use

if TYPE_CHECKING:
    from fitproof.certificate.certificate import Certificate
    from fitproof.models.clustering.spectral_clustering import spectral_clustering
    from fitproof.models.comparison import compare
    from fitproof.models.complexity.curves import bias_variance, choose_degree, error_curve
    from fitproof.models.components.pca import pca
    from fitproof.models.curves.fit_curve import fit_curve
    from fitproof.models.denoising.denoise import denoise
    from fitproof.models.ecological import ecological_regression
    from fitproof.models.likelihood.maximum_likelihood import maximum_likelihood
    from fitproof.models.low_rank.completion import complete_matrix
    from fitproof.models.low_rank.robust_pca import robust_pca
    from fitproof.models.phase.distance import phase_distance
    from fitproof.models.phase.fourier import Fourier
    from fitproof.models.phase.retrieve_phase import retrieve_phase
    from fitproof.models.planning.read_problem import read_problem
    from fitproof.models.precision.graphical_lasso import graphical_lasso
    from fitproof.models.precision.likelihood import gaussian_precision
    from fitproof.models.precision.residual import residual_precision
    from fitproof.models.ratings.fit_ratings import fit_ratings
    from fitproof.models.regression import families
    from fitproof.models.regression.fit import Fit
    from fitproof.models.regression.regress import regress
    from fitproof.models.regression.selection.select import Stepwise
    from fitproof.models.saving.file import load
    from fitproof.models.side_by_side import side_by_side
    from fitproof.models.survival.kaplan_meier import kaplan_meier
    from fitproof.operators.kronecker import Kronecker
    from fitproof.operators.transforms import Difference
    from fitproof.operators.wavelet import Wavelet
    from fitproof.solve.cross_validation import CrossValidation, cross_validate
    from fitproof.solve.path import Path, path
    from fitproof.solve.problem import Problem, maximize, minimize
    from fitproof.solve.solution import Solution
    from fitproof.solvers.smooth.teaching import GradientDescent
    from fitproof.tables.reading import read_table
    from fitproof.terms.class_losses import Multinomial
    from fitproof.terms.constraints import AtLeast, AtMost, Between, Box, Equal, NonNegative
    from fitproof.terms.costs import Entropy, Linear, Quadratic
    from fitproof.terms.discrete import L0, Binary, Integer
    from fitproof.terms.losses import Huber, Logistic, Poisson, SquaredError
    from fitproof.terms.matrices import Nuclear, Orthonormal, PositiveSemidefinite, Rank
    from fitproof.terms.penalties import L1, L2, TV, GroupL2, SquaredL2
    from fitproof.terms.piecewise_losses import (
        AbsoluteError,
        Hinge,
        MaxError,
        Quantile,
        SquaredHinge,
    )
    from fitproof.terms.survival_losses import Cox
    from fitproof.terms.user_function import Smooth

    __version__: str

# Each is imported on first use: SciPy, pandas and scikit-learn take longer than most fits.
_MODULES = {"estimators": "estimators", "families": "models.regression.families"}
_NAMES = {
    "certificate.certificate": "Certificate",
    "models.clustering.spectral_clustering": "spectral_clustering",
    "models.complexity.curves": "bias_variance choose_degree error_curve",
    "models.components.pca": "pca",
    "models.curves.fit_curve": "fit_curve",
    "models.denoising.denoise": "denoise",
    "models.ecological": "ecological_regression",
    "models.likelihood.maximum_likelihood": "maximum_likelihood",
    "models.low_rank.completion": "complete_matrix",
    "models.low_rank.robust_pca": "robust_pca",
    "models.phase.distance": "phase_distance",
    "models.phase.fourier": "Fourier",
    "models.phase.retrieve_phase": "retrieve_phase",
    "models.planning.read_problem": "read_problem",
    "models.precision.graphical_lasso": "graphical_lasso",
    "models.precision.likelihood": "gaussian_precision",
    "models.precision.residual": "residual_precision",
    "models.ratings.fit_ratings": "fit_ratings",
    "models.comparison": "compare",
    "models.regression.fit": "Fit",
    "models.regression.regress": "regress",
    "models.regression.selection.select": "Stepwise",
    "models.saving.file": "load",
    "models.side_by_side": "side_by_side",
    "models.survival.kaplan_meier": "kaplan_meier",
    "operators.kronecker": "Kronecker",
    "operators.transforms": "Difference",
    "operators.wavelet": "Wavelet",
    "solve.cross_validation": "CrossValidation cross_validate",
    "solve.path": "Path path",
    "solve.problem": "Problem maximize minimize",
    "solve.solution": "Solution",
    "solvers.smooth.teaching": "GradientDescent",
    "tables.reading": "read_table",
    "terms.class_losses": "Multinomial",
    "terms.constraints": "AtLeast AtMost Between Box Equal NonNegative",
    "terms.costs": "Entropy Linear Quadratic",
    "terms.discrete": "L0 Binary Integer",
    "terms.losses": "Huber Logistic Poisson SquaredError",
    "terms.matrices": "Nuclear Orthonormal PositiveSemidefinite Rank",
    "terms.penalties": "L1 L2 TV GroupL2 SquaredL2",
    "terms.piecewise_losses": "AbsoluteError Hinge MaxError Quantile SquaredHinge",
    "terms.survival_losses": "Cox",
    "terms.user_function": "Smooth",
}

__all__ = [
    "L0",
    "L1",
    "L2",
    "TV",
    "AbsoluteError",
    "AtLeast",
    "AtMost",
    "Between",
    "Binary",
    "Box",
    "Certificate",
    "Cox",
    "CrossValidation",
    "Difference",
    "Entropy",
    "Equal",
    "Fit",
    "FitproofError",
    "Fourier",
    "GradientDescent",
    "GroupL2",
    "Hinge",
    "Huber",
    "InfeasibleError",
    "InputError",
    "Integer",
    "Kronecker",
    "Linear",
    "Logistic",
    "MaxError",
    "Multinomial",
    "NonNegative",
    "Nuclear",
    "Orthonormal",
    "Path",
    "Poisson",
    "PositiveSemidefinite",
    "Problem",
    "Quadratic",
    "Quantile",
    "Rank",
    "Smooth",
    "Solution",
    "SquaredError",
    "SquaredHinge",
    "SquaredL2",
    "Stepwise",
    "StoppedWarning",
    "UnboundedError",
    "Wavelet",
    "bias_variance",
    "choose_degree",
    "compare",
    "complete_matrix",
    "cross_validate",
    "denoise",
    "ecological_regression",
    "error_curve",
    "families",
    "fit_curve",
    "fit_ratings",
    "gaussian_precision",
    "graphical_lasso",
    "kaplan_meier",
    "load",
    "maximize",
    "maximum_likelihood",
    "minimize",
    "path",
    "pca",
    "phase_distance",
    "read_problem",
    "read_table",
    "regress",
    "residual_precision",
    "retrieve_phase",
    "robust_pca",
    "side_by_side",
    "spectral_clustering",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":  # Searching the installed packages would slow every import.
            return import_module("importlib.metadata").version("fitproof")
        if name in _MODULES:
            return globals().setdefault(name, import_module(f"fitproof.{_MODULES[name]}"))
        return on_first_use(__name__, _NAMES, name)


def __dir__() -> list[str]:
    return __all__
