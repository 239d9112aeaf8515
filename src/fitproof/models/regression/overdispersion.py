"""Poisson fits to counts that vary more than Poisson's law allows."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.inference.dispersion import Excess, Overdispersion
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Family, NegativeBinomial, Poisson

# The kind of errors that such a fit has by default.
OVERDISPERSED = "overdispersed"


def fixes_variance(family: Family) -> bool:
    """Whether the family takes the variance to be the mean, which the counts may belie."""
    return isinstance(family, Poisson) and not isinstance(family, NegativeBinomial)


def overdispersion_of(estimate: Estimate) -> Overdispersion | None:
    family, sample = estimate.family, estimate.sample
    if not fixes_variance(family):
        return None
    copies, mean = family.copies(sample), family.working_weights(estimate) / sample.w

    def judged(leverage: Floats) -> Overdispersion | None:
        excess = Excess.of(sample.y, mean, sample.w, copies, leverage)
        return excess.overdispersion(estimate.df_residual)

    # Leverages are costly. They raise the tests most if the greatest count has them all.
    utmost = np.zeros(sample.n)
    utmost[np.argmax(mean * sample.w / copies)] = len(estimate.parameters)
    return judged(utmost) and judged(estimate.leverage)
