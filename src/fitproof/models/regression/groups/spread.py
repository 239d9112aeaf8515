"""How a mixed model's variation divides among its fixed terms, its groups and its noise."""

from collections.abc import Sequence

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.groups.record import Groups
from fitproof.tables.formula.coded_parts import CodedPart


def variance_shares(
    family: GLM, sample: Sample, groups: Groups, terms: Sequence[CodedPart], fixed: Floats
) -> Statistics:
    """The intraclass correlation and Nakagawa's two R², on the linear predictor's scale.

    With random slopes, the groups' variance is its mean over the rows.
    """
    between = sum(
        float(
            np.square(own.root if part.values is None else own.root.T @ part.values)
            .sum(axis=0)
            .mean()
        )
        for own, part in zip(groups.random, terms, strict=True)
    )
    found: Statistics = {}
    if groups.residual_sd is None:
        noise = family.latent_variance(np.average(sample.y, weights=sample.weights))
    else:
        found["residual_sd"] = groups.residual_sd
        noise = groups.residual_sd**2 * float((1 / sample.w).mean())
    explained = float((fixed - fixed[0]).var())  # Exactly zero for an intercept alone.
    total = explained + between + noise
    shares = {
        "marginal_r_squared": explained / total,
        "conditional_r_squared": 1 - noise / total,
    }
    return found | {"icc": between / (between + noise)} | shares
