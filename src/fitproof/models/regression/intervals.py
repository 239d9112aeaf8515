"""Each family's intervals for the mean, and for a new observation.

The error of g·parameters is the length of g·root. Squaring the root first would lose half of the
digits, and all of them for a predictor such as a timestamp.
"""

import math
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from scipy import special

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.inference.covariance import lengths
from fitproof.inference.dispersion import Overdispersion
from fitproof.models.regression import families
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.families.robust import Robust
from fitproof.models.regression.new_rows import NewRows
from fitproof.models.regression.outlook import Outlook

Ends = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What a fit says about its own errors. `reach` is the level's quantile of t or z."""

    root: Floats
    ancillary: Floats
    statistics: Statistics
    outlook: Outlook
    level: float
    reach: float
    overdispersion: Overdispersion | None = None

    def moves(self, rows: NewRows, equation: int = 0) -> Floats:
        """A root of the covariance of the rows' linear predictors."""
        width = rows.design.shape[1]
        return rows.design @ self.root[equation * width : (equation + 1) * width]

    def around(self, centre: Floats, moves: Floats) -> Ends:
        half = self.reach * lengths(moves)
        return centre - half, centre + half


@singledispatch
def for_mean(family: Family, rows: NewRows, known: Uncertainty) -> Ends:
    """The linear predictor's interval, carried to the response's scale."""
    lower, upper = known.around(rows.eta, known.moves(rows))
    if isinstance(family, families.Cox):  # Its rows are already measured from the average one.
        return np.exp(lower), np.exp(upper)
    return family.mean(lower, known.ancillary), family.mean(upper, known.ancillary)


@for_mean.register
def _weibull_mean(family: families.Weibull, rows: NewRows, known: Uncertainty) -> Ends:
    """log mean = η + log Γ(1 + scale), in which the scale is estimated too."""
    scale = np.exp(known.ancillary[0])
    moves = known.moves(rows) + scale * special.digamma(1 + scale) * known.root[-1]
    lower, upper = known.around(rows.eta, moves)
    return family.mean(lower, known.ancillary), family.mean(upper, known.ancillary)


@for_mean.register
def _multinomial_chances(family: families.Multinomial, rows: NewRows, known: Uncertainty) -> Ends:
    """logit P(class) = its η - log Σ exp(the others' η)."""
    eta = np.column_stack([np.zeros(len(rows.eta)), rows.eta])
    moves = np.stack([known.moves(rows, j) for j in range(len(family.levels) - 1)], axis=1)
    logits, slopes = np.empty(eta.shape), np.empty((*eta.shape, eta.shape[1]))
    for k in range(len(family.levels)):
        others = np.where(np.arange(eta.shape[1]) == k, -np.inf, eta)
        total = np.logaddexp.reduce(others, axis=1)
        logits[:, k], slopes[:, k] = eta[:, k] - total, -np.exp(others - total[:, None])
        slopes[:, k, k] = 1
    return _chances(known.around(logits, slopes[:, :, 1:] @ moves))


@for_mean.register
def _ordinal_chances(family: families.Ordinal, rows: NewRows, known: Uncertainty) -> Ends:
    """P(class) = σ(a)·σ(-b)·(1 - exp(b - a)), with a and b its two thresholds less η."""
    cuts = np.concatenate([[-np.inf], known.ancillary, [np.inf]])
    a, b = cuts[1:] - rows.eta[:, None], cuts[:-1] - rows.eta[:, None]
    above, below = special.log_expit(-a), special.log_expit(b)
    rest, gaps = np.logaddexp(above, below), np.diff(cuts)
    logits = special.log_expit(a) + special.log_expit(-b) + np.log(-np.expm1(-gaps)) - rest
    squeeze = np.exp(-np.log(np.expm1(gaps)) - rest)
    of_a, of_b = np.exp(above - rest) + squeeze, -np.exp(below - rest) - squeeze
    of_cuts = np.pad(known.root[rows.design.shape[1] :], ((1, 1), (0, 0)))
    moves = of_cuts - known.moves(rows)[:, None]
    return _chances(
        known.around(logits, of_a[..., None] * moves[:, 1:] + of_b[..., None] * moves[:, :-1])
    )


def _chances(logits: Ends) -> Ends:
    return special.expit(logits[0]), special.expit(logits[1])


@singledispatch
def for_observation(family: Family, rows: NewRows, known: Uncertainty) -> Ends:
    """An interval that holds a new response with the chance `level`."""
    if isinstance(family, families.Cox):
        cause = "A Cox model predicts hazard ratios. For the times, use its survival curves"
    elif isinstance(family, families.Quantile):
        cause = "It describes one quantile only. Fit two, such as 0.025 and 0.975, as the ends"
    else:
        cause = 'A new row is one class or another. For the chances, use interval="confidence"'
    raise InputError(f"The {family.name} family has no prediction interval. {cause}.")


@for_observation.register
def _normal(
    family: families.Gaussian | families.Bayesian, rows: NewRows, known: Uncertainty
) -> Ends:
    noise = known.statistics.get("residual_sd", math.nan) / np.sqrt(rows.weights)
    return known.around(rows.eta, np.column_stack([known.moves(rows), noise]))


@for_observation.register
def _robust(family: Robust, rows: NewRows, known: Uncertainty) -> Ends:
    """The robust scale ignores the tails, so the residuals' own quantile takes its place."""
    errors = known.outlook.error_sizes
    most = 0.0 if errors is None else errors.levels[-1]
    if errors is None or known.level > most:
        raise InputError(
            f"A {family.name} fit takes its prediction interval from its residuals, and has too "
            f"few for a level above {math.floor(most * 1e4) / 1e4:g}. Lower the level."
        )
    size = np.interp(known.level, np.append(0, errors.levels), np.append(0, errors.sizes))
    half = np.hypot(size / np.sqrt(rows.weights), known.reach * lengths(known.moves(rows)))
    return rows.eta - half, rows.eta + half


@for_observation.register
def _counts(family: families.Poisson, rows: NewRows, known: Uncertainty) -> Ends:
    """Doubt about the mean, taken as a gamma law, makes the new count negative binomial."""
    mean, tail = np.exp(rows.eta), (1 - known.level) / 2
    own: Floats | float = 1 / family.theta if isinstance(family, families.NegativeBinomial) else 0.0
    if known.overdispersion is not None:
        own = known.overdispersion.excess(mean) / np.maximum(mean, 1e-100)
    # A row of zeros without an intercept has no doubt at all, and θ must stay finite.
    theta = 1 / np.maximum(own + (1 + own) * lengths(known.moves(rows)) ** 2, 1e-15)
    return _count_quantile(mean, theta, tail), _count_quantile(mean, theta, 1 - tail)


def _count_quantile(mean: Floats, theta: Floats, share: float) -> Floats:
    """The least k with P(count ≤ k) ≥ share, by bisection between Cantelli's bounds."""
    deviation, odds = np.sqrt(mean) * np.sqrt(1 + mean / theta), np.divide(share, 1 - share)
    low = np.maximum(np.floor(mean - deviation / np.sqrt(odds)), 0) - 1
    high = np.ceil(mean + deviation * np.sqrt(odds))
    while True:
        middle = np.floor(low / 2 + high / 2)
        rows = np.flatnonzero((low < middle) & (middle < high))
        if not len(rows):
            return np.asarray(high)
        k, mu, size = middle[rows], mean[rows], theta[rows]
        # Of the two equal forms, each keeps its digits where its last argument is small.
        below, few = np.empty(len(rows)), mu < size
        below[few] = 1 - special.betainc(k[few] + 1, size[few], (mu / (mu + size))[few])
        below[~few] = special.betainc(size[~few], k[~few] + 1, (size / (mu + size))[~few])
        enough = below >= share
        high[rows[enough]], low[rows[~enough]] = k[enough], k[~enough]


@for_observation.register
def _weibull_time(family: families.Weibull, rows: NewRows, known: Uncertainty) -> Ends:
    """Each quantile of log T, moved away from the median by its own standard error."""
    scale, tail = np.exp(known.ancillary[0]), (1 - known.level) / 2
    low, median, high = scale * np.log(-np.log([1 - tail, 0.5, tail]))
    moves = known.moves(rows)
    lower, upper = (
        np.hypot(end - median, known.reach * lengths(moves + end * known.root[-1]))
        for end in (low, high)
    )
    return np.exp(rows.eta + median - lower), np.exp(rows.eta + median + upper)
