"""The loss of the logistic or Poisson model that has no columns."""

from functools import partial

import numpy as np

from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Binomial, Family
from fitproof.models.regression.sample import Sample
from fitproof.operators.chunked import Chunked
from fitproof.operators.summaries import Triangle
from fitproof.terms.streamed import FunctionOf, expand


def null_loss(
    blocks: Chunked, function: FunctionOf, totals: Triangle, family: Family, sample: Sample
) -> float:
    """Without an offset the level is known, and for two classes the loss is too."""
    level, mean, none = 0.0, totals.shift[-1] + totals.offsets[-1], np.empty(0)
    if sample.intercept and sample.offset is None and isinstance(family, Binomial):
        return float(-totals.weight * (mean * np.log(mean) + (1 - mean) * np.log1p(-mean)))
    if sample.intercept:
        is_known = sample.offset is None
        level = (
            np.log(mean) if is_known else Estimate.of(family, sample.columns([])).solution.intercept
        )
    for _ in range(50):
        here = blocks.sum(partial(expand, function, np.full(1, level), none, np.zeros(1)))
        step = -here.gradient[0] / here.curvature.weight * sample.intercept
        if abs(step) < 1e-4:
            break
        level += np.clip(step, -2, 2)
    return float(here.value + step * here.gradient[0] / 2)
