"""Sequences of least-squares models, from the simplest to the most flexible."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from fitproof.arrays import Floats, non_negative, norm, real_array
from fitproof.errors import InputError
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitting.penalised import PenaltyChoice
from fitproof.operators.triangular import ranked_qr
from fitproof.solve.path import Path, PathProblem, path
from fitproof.solve.progress import Progress
from fitproof.solve.settings import Settings
from fitproof.tables import FormulaTerm
from fitproof.tables.columns.table import listed, shown
from fitproof.terms.losses import SquaredError
from fitproof.terms.term import Objective

# Higher degrees only swing between the points. The second shows overfitting on most data.
MAX_DEGREE = 30
_DEFAULT_DEGREE = 10


class ModelSequence(ABC):
    """Models for samples whose offset has been taken from y.

    Attributes
    ----------
    name, values
        "degree" or "alpha", and its value on each model.
    """

    name: str
    values: Any

    @abstractmethod
    def predict(self, sample: Sample, X: Floats) -> Floats:
        """Fit each model, and give a row of its predictions at X; NaN if it is not determined."""

    @abstractmethod
    def parameters(self, sample: Sample, model: int) -> float:
        """The degrees of freedom that a model's fit uses up."""

    def refit(self, sample: Sample, responses: Floats) -> Floats:
        """The fitted values for each row of `responses`, of shape (response, model, row)."""
        return np.array([self.predict(replace(sample, y=y), sample.X) for y in responses])


@dataclass(eq=False)
class Degrees(ModelSequence):
    """Polynomials in one column of X, beside the other columns as they are."""

    name = "degree"

    values: Any
    column: int

    @classmethod
    def of(cls, sample: Sample, term: FormulaTerm, max_degree: int | None) -> "Degrees":
        if not sample.intercept:
            raise InputError("A polynomial needs its intercept. Take the 0 or -1 from the formula.")
        distinct = len(np.unique(sample.X[:, term.columns[0]]))
        if distinct < 2:
            raise InputError(f"{shown(term.name)} has one value only, so no curve can be fitted.")
        if max_degree is None:
            max_degree = min(_DEFAULT_DEGREE, distinct - 1)
        if not isinstance(max_degree, Integral) or not 1 <= max_degree <= MAX_DEGREE:
            raise InputError(
                f"max_degree must be a whole number from 1 to {MAX_DEGREE}, not "
                f"{shown(max_degree)}."
            )
        if max_degree >= distinct:
            raise InputError(
                f"{shown(term.name)} has {distinct} distinct values, so max_degree can be "
                f"{distinct - 1} at most."
            )
        return cls(np.arange(max_degree + 1), term.columns[0])

    def _design(self, sample: Sample, X: Floats) -> Floats:
        """The constant, the other columns, and the polynomials by rising degree."""
        x, others = sample.X[:, self.column], np.delete(sample.X, self.column, axis=1)
        basis = _orthonormal_polynomials(x, X[:, self.column], self.values[-1])
        centred = np.delete(X, self.column, axis=1) - others.mean(axis=0)
        return np.column_stack([basis[:, 0], centred, basis[:, 1:]])

    def _kept(self, sample: Sample, design: Floats) -> tuple[Any, Any]:
        """The independent columns, and how many of them each model that is determined takes."""
        lengths, fixed = np.linalg.norm(design, axis=0), sample.X.shape[1]
        lengths[1:fixed] = np.linalg.norm(np.delete(sample.X, self.column, axis=1), axis=0)
        lengths[fixed:] = lengths[0]
        kept = ranked_qr(design, lengths).kept
        counts = np.searchsorted(kept, fixed + self.values)
        return kept, counts[counts == counts[0] + self.values]

    def _predict_all(self, sample: Sample, responses: Floats, X: Floats) -> Floats:
        """The models are nested, so one QR factorisation fits them all."""
        design = self._design(sample, sample.X)
        kept, counts = self._kept(sample, design)
        Q, R = np.linalg.qr(design[:, kept])
        new = Q.T if X is sample.X else solve_triangular(R, self._design(sample, X).T[kept], "T")
        level = responses.mean(axis=1, keepdims=True)
        along = (responses - level) @ Q
        predictions = np.full((len(responses), len(self.values), len(X)), np.nan)
        for model, count in enumerate(counts):
            predictions[:, model] = along[:, :count] @ new[:count] + level
        return predictions

    def predict(self, sample: Sample, X: Floats) -> Floats:
        return np.asarray(self._predict_all(sample, sample.y[None], X)[0])

    def refit(self, sample: Sample, responses: Floats) -> Floats:
        return self._predict_all(sample, responses, sample.X)

    def parameters(self, sample: Sample, model: int) -> float:
        return float(self._kept(sample, self._design(sample, sample.X))[1][model])


@dataclass(eq=False)
class Alphas(ModelSequence):
    """A penalty's weights, scaled as in `regress`."""

    name = "alpha"

    values: Any
    penalty: PenaltyChoice

    @classmethod
    def of(cls, sample: Sample, penalty: PenaltyChoice, alphas: ArrayLike | None) -> "Alphas":
        if not sample.names:
            raise InputError("The formula has no predictor to penalise.")
        if alphas is None:
            problem = PathProblem.of(_mean_loss(sample), penalty.term(), (), sample.intercept, True)
            with Progress("Path", 1, False) as bar:
                return cls(
                    problem.default_strengths(Settings.of(None, None, None), bar)[::3], penalty
                )
        given = non_negative(np.atleast_1d(real_array(alphas, "alphas")), "alphas", unit="position")
        if not len(given):
            raise InputError("alphas is empty. Leave it out for the default grid.")
        return cls(np.unique(given)[::-1], penalty)

    def _path(self, sample: Sample) -> Path:
        options: Any = {"intercept": sample.intercept, "standardize": True, "progress": False}
        return path(_mean_loss(sample), self.penalty.term(), self.values, **options)

    def predict(self, sample: Sample, X: Floats) -> Floats:
        fits = self._path(sample)
        return fits.x @ X.T + fits.intercept[:, None]

    def parameters(self, sample: Sample, model: int) -> float:
        """The trace of the ridge part's hat matrix, on the columns that are not zero."""
        active = np.flatnonzero(self._path(sample).x[model])
        X = sample.X[:, active] - sample.intercept * sample.X[:, active].mean(axis=0)
        spread = SquaredError(sample.X, sample.y).spread()[active]
        squares = np.linalg.svd(X / np.where(spread > 0, spread, 1), compute_uv=False) ** 2
        ridge = sample.n * self.values[model] * (1 - self.penalty.l1_ratio)
        return sample.intercept + float(np.sum(squares / (squares + ridge), where=squares > 0))


def _orthonormal_polynomials(x: Floats, new: Floats, degree: int) -> Floats:
    """The polynomials that are orthonormal over x, at new points; zero past what x determines.

    Arnoldi's process never forms a power, so it suits calendar years and skewed values alike.
    """
    points, places = np.unique(np.concatenate([x, new]), return_inverse=True)
    mass = np.bincount(places[: len(x)], minlength=len(points)) / len(x)
    basis, centred = np.zeros((degree + 1, len(points))), points - np.median(x)
    basis[0] = 1
    for k in range(1, min(degree + 1, int(np.count_nonzero(mass)))):
        rest = centred * basis[k - 1]
        for _ in range(2):
            rest -= basis[:k] @ (mass * rest) @ basis[:k]
        basis[k] = rest / norm(np.sqrt(mass) * rest)
    return basis.T[places[len(x) :]]


def _mean_loss(sample: Sample) -> Objective:
    return SquaredError(sample.X, sample.y) / sample.n


def polynomial_term(
    terms: tuple[FormulaTerm, ...], names: tuple[str, ...], variable: str | None
) -> FormulaTerm:
    """The term whose degree is to vary: a number that stands alone."""
    numeric = {
        term.name: term
        for term in terms
        if len(term.factors) == 1 and [names[j] for j in term.columns] == [term.name]
    }
    if not numeric:
        raise InputError('The formula needs a plain numeric predictor to take powers of: "y ~ x".')
    if variable is None and len(numeric) == 1:
        (variable,) = numeric
    if not isinstance(variable, str) or variable not in numeric:
        raise InputError(
            f"Say whose degree is to vary, with variable= one of {listed(list(numeric))}."
        )
    if products := [term.name for term in terms if term.factors > {variable}]:
        raise InputError(
            f"The degree of {shown(variable)} cannot vary while it is part of {listed(products)}. "
            "Take that out of the formula."
        )
    return numeric[variable]
