"""The entries of a saved distribution."""

from typing import Any

import numpy as np

from fitproof.models.likelihood.family import family_of
from fitproof.models.likelihood.fit import LEVEL, DistributionFit
from fitproof.models.saving.kinds import (
    ARRAY,
    FLAG,
    NUMBER,
    SOLUTION,
    TEXT,
    many,
    named,
    one_of,
    optional,
    record,
    require,
)

_STATISTICS = {"n", "k", "log_likelihood", "aic", "bic", "n_missing", "n_weightless"}


def _fit(limits: Any, **entries: Any) -> DistributionFit:
    return DistributionFit(**entries, profiles={LEVEL: limits})


MODEL = record(
    _fit,
    name=TEXT,
    variable=TEXT,
    discrete=FLAG,
    is_scipy=FLAG,
    names=many(TEXT),
    parameters=ARRAY,
    root=optional(ARRAY),
    limits=ARRAY,
    fixed=many(TEXT),
    irregular=named(one_of("bound", "edge", "kink", "whole")),
    spikes_elsewhere=FLAG,
    statistics=named(NUMBER),
    notes=many(TEXT),
    solution=SOLUTION,
)


def check_parts_agree(fit: DistributionFit) -> None:
    """Refuse entries that are each of the right kind, but do not make one model."""
    count = len(set(fit.names))
    require(fit.parameters.shape == (count,) == (len(fit.names),), "names and parameters differ")
    require(np.isfinite(fit.parameters).all(), "a parameter is not finite")
    require(fit.profiles[LEVEL].shape == (count, 2), "the intervals are not the parameters'")
    require(
        fit.root is None or (fit.root.ndim == 2 and len(fit.root) == count >= fit.root.shape[1]),
        "the covariance is not the parameters'",
    )
    require({*fit.fixed, *fit.irregular} <= set(fit.names), "a held parameter is unknown")
    require(set(fit.statistics) >= _STATISTICS, "a statistic is missing")
    if fit.is_scipy:
        family = family_of(fit.name, fit.discrete)
        require(
            (family.key, family.names) == (fit.name, fit.names), "the parameters are not SciPy's"
        )
