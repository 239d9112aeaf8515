"""How flexible should a least-squares model be? Its errors against a degree or a penalty."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, number, vector
from fitproof.errors import InputError
from fitproof.models.complexity.results import BiasVariance, DegreeChoice, ErrorCurve
from fitproof.models.complexity.sequences import Alphas, Degrees, ModelSequence, polynomial_term
from fitproof.models.complexity.study import Study
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitting.penalised import PenaltyChoice
from fitproof.models.regression.regress import regress
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.variables import Columns

Truth = str | ArrayLike | Callable[[pd.DataFrame], ArrayLike]

# Resamples are refitted in batches of about this many fitted values.
_BATCH_CELLS = 2**21


def choose_degree(
    formula: str,
    data: Any,
    max_degree: int | None = None,
    *,
    variable: str | None = None,
    rule: str = "cv",
    cv: Any = 10,
    seed: int | None = 0,
) -> DegreeChoice:
    """Choose a polynomial's degree by its cross-validated squared error, and fit it.

    Parameters
    ----------
    formula, data, cv, seed
        As for `regress`. Write the predictor plainly: ``"y ~ x"``.
    max_degree : int, optional
        At most 30. The default is 10, or as much as the predictor's distinct values allow.
    variable : str, optional
        The term to take powers of, if several are numeric. The others stay as they are.
    rule : {"cv", "cv_1se"}
        Fit the degree of least error, or the lowest within one standard error of that.
    """
    if rule not in ("cv", "cv_1se"):
        raise InputError(f'rule must be "cv" or "cv_1se", not {shown(rule)}.')
    study = Study.of(formula, data)
    sequence = _degrees(study, variable, max_degree)
    curve = study.cross_validated(sequence, cv, seed)
    degree, name = curve.best if rule == "cv" else curve.one_se, study.sample.names[sequence.column]
    fit = _fit_polynomial(study, name, degree)
    return DegreeChoice(name, degree, fit, curve, *_profile(study.sample, sequence, degree))


def error_curve(
    formula: str,
    data: Any,
    max_degree: int | None = None,
    *,
    variable: str | None = None,
    penalty: str | None = None,
    alphas: ArrayLike | None = None,
    l1_ratio: float = 0.5,
    test: Any = None,
    cv: Any = 10,
    seed: int | None = 0,
) -> ErrorCurve:
    """The training and held-out mean of (y - ŷ)², against a polynomial's degree or a penalty.

    Parameters
    ----------
    formula, data, max_degree, variable, cv, seed
        As for `choose_degree`.
    penalty, l1_ratio
        As for `regress`. With a penalty, the formula stays as written and alpha varies.
    alphas : array_like, optional
        By default, every third value of the grid that `regress` searches.
    test : DataFrame, dict or path, optional
        Rows to measure the error on, in place of cross-validation.
    """
    study = Study.of(formula, data)
    sequence = _sequence(study, variable, max_degree, penalty, alphas, l1_ratio)
    return (
        study.cross_validated(sequence, cv, seed) if test is None else study.tested(sequence, test)
    )


def bias_variance(
    formula: str,
    data: Any,
    max_degree: int | None = None,
    *,
    variable: str | None = None,
    penalty: str | None = None,
    alphas: ArrayLike | None = None,
    l1_ratio: float = 0.5,
    truth: Truth | None = None,
    noise_sd: float | None = None,
    resamples: int = 200,
    cv: Any = 10,
    seed: int | None = 0,
) -> BiasVariance:
    """Split the error on new responses at the same x: E(y - ŷ)² = (Eŷ - f)² + Var ŷ + σ².

    Each resample keeps the predictors, and adds residuals drawn with replacement to the true mean
    f. This takes the noise to be alike in every row.

    Parameters
    ----------
    formula, data, max_degree, variable, penalty, alphas, l1_ratio, cv, seed
        As for `error_curve`.
    truth : str, array_like or callable, optional
        f, as a column's name, a value for each row, or a function of the data frame. Without it,
        the fit that cross-validation chooses stands in, and whatever that misses counts as noise.
    noise_sd : float, optional
        σ, where it is known. The noise is then drawn from a normal distribution.
    resamples : int
    """
    if not isinstance(resamples, Integral) or resamples < 2:
        raise InputError(f"resamples must be a whole number of 2 or more, not {shown(resamples)}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed must be a whole number that is not negative, not {shown(seed)}.")
    study = Study.of(formula, data)
    sequence = _sequence(study, variable, max_degree, penalty, alphas, l1_ratio)
    sample, rng, stand_in = study.sample, np.random.default_rng(seed), None
    if truth is None:
        stand_in = study.cross_validated(sequence, cv, seed).best
        model = sequence.values.tolist().index(stand_in)
        mean, used = sequence.predict(sample, sample.X)[model], sequence.parameters(sample, model)
    else:
        mean, used = _true_mean(study, truth), 1.0  # Centring the residuals uses one.
    if noise_sd is None:
        pool = _residual_pool(sample.y - mean, used)
        noise, draw = float(pool.var()), lambda shape: rng.choice(pool, shape)
    else:
        sd = number(noise_sd, "noise_sd")
        noise, draw = sd**2, lambda shape: rng.normal(0, sd, shape)
    bias, variance = _resample(sequence, replace(sample, y=mean), draw, resamples)
    errors = {"bias_squared": bias, "variance": variance, "noise": np.full(len(bias), noise)}
    errors["total"] = bias + variance + noise
    return BiasVariance(sequence.name, sequence.values, errors, study.notes, stand_in)


def _degrees(study: Study, variable: str | None, max_degree: int | None) -> Degrees:
    term = polynomial_term(study.rows.terms, study.sample.names, variable)
    return Degrees.of(study.sample, term, max_degree)


def _sequence(
    study: Study,
    variable: str | None,
    max_degree: int | None,
    penalty: str | None,
    alphas: ArrayLike | None,
    l1_ratio: float,
) -> ModelSequence:
    if penalty != "elastic_net" and l1_ratio != 0.5:
        raise InputError('l1_ratio has an effect only with penalty="elastic_net".')
    if penalty is None:
        if alphas is not None:
            raise InputError(
                'alphas has no effect without a penalty. Add penalty="ridge", for one.'
            )
        return _degrees(study, variable, max_degree)
    if variable is not None or max_degree is not None:
        raise InputError(
            'With a penalty it is alpha that varies. Put the degree in the formula: "y ~ poly(x, '
            '9)".'
        )
    return Alphas.of(study.sample, PenaltyChoice.of(penalty, "cv", l1_ratio), alphas)


def _fit_polynomial(study: Study, variable: str, degree: int) -> Fit:
    formula, terms = study.formula, []
    for term in formula.terms:
        source = ":".join(factor.source for factor in term)
        if [factor.name for factor in term] != [variable] or degree == 1:
            terms.append(source)
        elif degree:
            terms.append(f"poly({source}, {degree})")
    right = " + ".join(terms + [offset.source for offset in formula.offsets]) or "1"
    # The rows are named, or degree 0 would take back those that lack the predictor.
    fit = regress(f"{formula.response.source} ~ {right}", study.table.frame.iloc[study.rows.rows])
    return replace(fit, notes=study.notes)


def _profile(sample: Sample, sequence: Degrees, degree: int) -> tuple[Floats, Floats]:
    """The data and the polynomial, with the other columns at their means."""
    x = sample.X[:, sequence.column]
    both = np.concatenate([x, np.linspace(x.min(), x.max(), 200)])
    X = np.tile(sample.X.mean(axis=0), (len(both), 1))
    X[:, sequence.column] = both
    curve = np.array([both, sequence.predict(sample, X)[degree]])
    curve[1, : sample.n] += sample.y - sequence.predict(sample, sample.X)[degree]
    return curve[:, : sample.n], curve[:, sample.n :]


def _true_mean(study: Study, truth: Truth) -> Floats:
    table, rows = study.table, study.rows
    if isinstance(truth, str):
        table.require([truth])
        if truth in rows.encoder.variables:
            raise InputError(f"{shown(truth)} is the truth, so take it out of the predictors.")
        mean = vector(Columns(table, rows.rows).numbers(truth), "truth")
    elif callable(truth):
        mean = vector(truth(table.frame.iloc[rows.rows].copy()), "truth", len(rows.rows))
    elif np.shape(truth) == (len(table.frame),):
        if isinstance(truth, pd.Series) and not truth.index.equals(table.frame.index):
            raise InputError("truth has other row labels than the data. Pass an array.")
        mean = vector(np.asarray(truth)[rows.rows], "truth")
    else:
        raise InputError(
            f"truth must be a column's name, a function, or {len(table.frame)} values, one a row."
        )
    return mean if rows.offset is None else mean - rows.offset


def _residual_pool(residuals: Floats, parameters: float) -> Floats:
    """Centred residuals, widened for the share of the noise that the fit took up."""
    left = len(residuals) - parameters
    if left < 0.5:
        raise InputError("The fit leaves no residuals to measure the noise by. Give noise_sd.")
    return np.asarray((residuals - residuals.mean()) * np.sqrt(len(residuals) / left))


def _resample(
    sequence: ModelSequence, sample: Sample, draw: Callable[[tuple[int, int]], Floats], count: int
) -> tuple[Floats, Floats]:
    """The squared bias and the variance of each model, over the rows.

    The sample's y is the truth.
    """
    # Sums about the fit to the truth itself lose no digits to a large bias.
    centre = sequence.predict(sample, sample.X)
    sums, squares = np.zeros_like(centre), np.zeros_like(centre)
    batch = max(_BATCH_CELLS // centre.size, 1)
    for done in range(0, count, batch):
        moves = (
            sequence.refit(sample, sample.y + draw((min(batch, count - done), sample.n))) - centre
        )
        sums += moves.sum(axis=0)
        squares += (moves**2).sum(axis=0)
    variance = np.maximum(squares - sums**2 / count, 0).mean(axis=1) / (count - 1)
    # The mean of finitely many fits still varies, which would pass for bias.
    bias = ((centre - sample.y + sums / count) ** 2).mean(axis=1) - variance / count
    return np.maximum(bias, 0), variance
