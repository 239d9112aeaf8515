"""Standard errors and tests for an unpenalised estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.errors import InputError
from fitproof.models.regression import families
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.robust_errors import with_errors
from fitproof.models.regression.sample import Sample
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.class_losses import Multinomial
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic, Poisson, SquaredError
from fitproof.terms.piecewise_losses import AbsoluteError, Quantile

_MOST_FILLED = 1 << 25


def inference(
    X: Any, names: tuple[str, ...], loss: Loss, problem: Problem, solution: Solution, levels: Any
) -> Fit | None:
    """The fit as `regress` would report it; None where the model or the data give no errors."""
    family = _family_of(loss, tuple(map(str, levels)))
    sample = None if family is None else _sample_of(X, names, loss, problem.intercept)
    if family is None or sample is None:
        return None
    smooth, hessian = problem.form.loss, None
    if isinstance(loss, SquaredError):  # The solve has factored this already.
        hessian = smooth.plain_hessian(np.arange(smooth.size))
    hessian = hessian or sample.gram(sample.weights)
    if not hessian.is_direct:
        return None
    aliasing = Aliasing.of(sample, hessian)
    if not (aliasing.kept or sample.intercept):
        return None
    try:
        if aliasing.columns or isinstance(loss, Multinomial):
            estimate = Estimate.of(family, sample.columns(aliasing.kept))
        else:
            estimate = Estimate(family, sample, solution, problem.form)
        fit = Fit.of(estimate, response="y", columns=names, aliasing=aliasing)
        return with_errors(fit, estimate, None, None)
    except InputError:  # The answer stands, though its errors cannot be had.
        return None


def _family_of(loss: Loss, levels: tuple[str, ...]) -> Family | None:
    if isinstance(loss, Quantile):
        return families.Quantile(loss.quantile)
    by_loss: dict[type, Family] = {
        SquaredError: families.Gaussian(),
        AbsoluteError: families.Quantile(0.5),
        Poisson: families.Poisson(),
        Logistic: families.Binomial(levels=levels),
        Multinomial: families.Multinomial(levels=levels),
    }
    return by_loss.get(type(loss))


def _sample_of(X: Any, names: tuple[str, ...], loss: Loss, intercept: bool) -> Sample | None:
    y = (loss.y > 0).astype(float) if isinstance(loss, Logistic) else loss.y
    sample = Sample(X, names, intercept, y, loss.weights, loss.offset)
    if loss.weights is not None and not loss.weights.all():
        sample = sample.rows(np.flatnonzero(loss.weights))
    if len(names) + intercept > sample.n:
        return None
    if isinstance(loss, SquaredError):
        return sample
    # The other families read X row by row.
    if sparse.issparse(X) and sample.n * len(names) > _MOST_FILLED:
        return None
    dense = sample.X.toarray() if sparse.issparse(X) else sample.X
    return replace(sample, X=np.asarray(dense, np.float64))
