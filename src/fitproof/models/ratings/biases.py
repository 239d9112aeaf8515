"""The biases-only baseline, which also decides how far biases are shrunk."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS
from fitproof.models.ratings.problem import Factorisation, Observed, Penalties

# A ridge counts as that many ratings of zero. These keep it positive on exact data, and finite
# where the biases do not vary.
_LEAST_RIDGE, _MOST_RIDGE = 1e-2, 1e4
# The fit hardly feels the ridges' third digit. The rounds are a guard.
_ROUNDS, _SETTLED = 50, 1e-3


def fit_biases(observed: Observed) -> tuple[Factorisation, Penalties]:
    """Each side's ridge is the noise's variance over its biases' variance (empirical Bayes)."""
    values, pattern = observed.matrix(observed.values), observed.matrix(np.ones(len(observed)))
    sums, links, counts = (
        (values.sum(axis=1), values.sum(axis=0)),
        (pattern, pattern.T),
        observed.counts,
    )
    total, squares = observed.values.sum(), observed.values @ observed.values
    biases, ridges, intercept = [np.zeros(size) for size in observed.shape], np.ones(2), 0.0
    for _ in range(_ROUNDS):
        for side in 0, 1:
            left = sums[side] - links[side] @ biases[1 - side]
            shrunk = 1 / (counts[side] + ridges[side])
            intercept = (left @ shrunk) / (counts[side] @ shrunk)
            biases[side] = (left - intercept * counts[side]) * shrunk
        # At the optimum, the residuals' sum of squares follows from the normal equations.
        spreads = np.array([bias @ bias for bias in biases])
        explained = intercept * total + biases[0] @ sums[0] + biases[1] @ sums[1]
        used = np.array([(n / (n + ridge)).sum() for n, ridge in zip(counts, ridges, strict=True)])
        noise = (squares - explained - ridges @ spreads) / max(len(observed) - used.sum(), 1)
        before = ridges
        ridges = np.clip(noise * used / (spreads + EPS), _LEAST_RIDGE, _MOST_RIDGE)
        if np.allclose(ridges, before, rtol=_SETTLED):
            break
    model = replace(
        Factorisation.zero(*observed.shape),
        intercept=intercept,
        user_bias=biases[0],
        item_bias=biases[1],
    )
    return model, Penalties(*ridges.tolist())
