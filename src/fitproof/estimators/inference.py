"""Standard errors and tests for an unpenalised estimator."""

from typing import Any

import numpy as np

from fitproof.errors import InputError
from fitproof.models.regression import families
from fitproof.models.regression.families.family import Estimate, Family
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.class_losses import Multinomial
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic, Poisson, SquaredError
from fitproof.terms.piecewise_losses import AbsoluteError, Quantile

# 256 MB, as a dense copy.
_MOST_FILLED = 1 << 25


def inference(
    names: tuple[str, ...], loss: Loss, problem: Problem, solution: Solution, levels: Any
) -> Fit | None:
    """The fit as `regress` would report it; None where the model or the data give no errors."""
    family = _family_of(loss, tuple(map(str, levels)))
    sample = None if family is None else _sample_of(names, loss, problem.intercept)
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
            estimate = family.fit(sample.columns(aliasing.kept))
        else:
            estimate = Estimate(family, sample, solution, problem.form)
        return Fit.of(estimate, "y", names, aliasing)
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


def _sample_of(names: tuple[str, ...], loss: Loss, intercept: bool) -> Sample | None:
    y = (loss.y > 0).astype(float) if isinstance(loss, Logistic) else loss.y
    sample = Sample(loss.matrix, names, intercept, y, loss.weights, loss.offset)
    if loss.weights is not None and not loss.weights.all():
        sample = sample.rows(np.flatnonzero(loss.weights))
    if len(names) + intercept > sample.n:
        return None
    # Past least squares, the errors take a dense row for each of the data's.
    is_vast = sample.matrix.is_sparse and sample.n * len(names) > _MOST_FILLED
    return None if is_vast and not isinstance(loss, SquaredError) else sample
